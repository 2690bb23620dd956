#include <cmath>

#include <paddle_dp/trainer.h>

#include "executor/data/seeking.h"
#include "executor/trainer/sharing_failure.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

ExtraState saved_mean(const std::string& name, const std::shared_ptr<Mean>& mean) {
  return {name,
          [mean] {
            return NamedTensors{{"loss", Tensor::from<double>({mean->sum, mean->count})}};
          },
          [mean](const NamedTensors& saved) {
            const std::vector<double> terms = saved.at("loss").to_vector<double>();
            *mean = {terms.at(0), terms.at(1)};
          }};
}

}  // namespace

struct Trainer::State {
  Communicator world;
  nn::Module model;
  Optimizer optimizer;
  Task task;
  TrainerOptions options;
  DataParallel parallel;
  std::shared_ptr<Mean> epoch_loss;
  int64_t epochs = 0;
  RunLength length{};
  bool has_fitted = false;

  template <class Hook, class... Arguments>
  void call_back(Hook Callback::*hook, const Arguments&... arguments) const {
    for (const Callback& callback : options.callbacks) {
      if (callback.*hook) (callback.*hook)(arguments...);
    }
  }

  StepResult take(Step& step) const {
    // The reason is shared while the step is still open, since dropping the step tells the peers less.
    return sharing_failure(world, [&] {
      for (const Batch& part : step.parts()) {
        const Autocast half(options.autocast);
        const Variable output = task.forward(part);
        task.terms ? step.backward(task.terms(output, part)) : step.backward(task.loss(output, part));
      }
      return step.commit();
    });
  }
};

Trainer::Trainer(const Communicator& world, const nn::Module& model, const Optimizer& optimizer, Task task,
                 TrainerOptions options)
    : Trainer(world, model, std::vector{optimizer}, std::move(task), std::move(options)) {}

Trainer::Trainer(const Communicator& world, const nn::Module& model, std::vector<Optimizer> optimizers, Task task,
                 TrainerOptions options) {
  require(!task.loss || !task.terms, "a Task has either a loss or terms, not both");
  const auto loss = std::make_shared<Mean>();
  std::vector<ExtraState>& extras = options.parallel.checkpoints.extras;
  extras.push_back(saved_mean("trainer", loss));
  for (const Callback& callback : options.callbacks) {
    if (callback.state) extras.push_back(*callback.state);
  }
  options.parallel.checkpoints.in_memory = options.parallel.checkpoints.in_memory.value_or(true);
  const DataParallel parallel(world, model, optimizers, options.parallel);
  state_ = std::make_shared<State>(State{world, model, optimizers[0], std::move(task), std::move(options), parallel,
                                         loss, parallel.position().epoch});
}

void Trainer::fit(const Epochs& data, const FitOptions& options) const {
  State& state = *state_;
  state.length = {options.epochs, options.steps};
  const auto* loader = data.target<DataLoader>();
  if (loader != nullptr) state.length.steps_per_epoch = loader->steps_per_epoch();
  const auto has_steps_left = [&] { return state.parallel.steps_taken() < options.steps.value_or(INT64_MAX); };
  // The first loader tells this run from another, also where no step is left. A later `fit` may bring other data.
  if (!std::exchange(state.has_fitted, true))
    state.parallel.add_settings(loader != nullptr ? settings_of(loader->epoch(0), state.world) : NamedValues{});
  sharing_failure(state.world, [&] {
    state.call_back(&Callback::before_fit, *this);
    while (state.epochs < options.epochs.value_or(INT64_MAX) && has_steps_left()) {
      DataParallel::Steps steps = state.parallel.steps(data(state.epochs));
      bool has_samples = state.parallel.position().step > 0;
      if (!has_samples) *state.epoch_loss = {};
      for (Step& step : steps) {
        const StepResult result = state.take(step);
        has_samples = true;
        if (std::isfinite(result.loss.sum)) state.epoch_loss->add(result.loss);
        state.call_back(&Callback::after_step, *this, result);
        if (has_steps_left()) continue;
        state.parallel.save_checkpoint();  // Before the callbacks take this for the epoch's end: a longer run goes on.
        break;
      }
      if (state.parallel.was_stopped()) break;
      require(has_samples, "fit: epoch {} has no samples", state.epochs + 1);
      ++state.epochs;
      Scores scores = options.validation ? evaluate(options.validation(0)) : Scores{};
      scores["train_loss"] = state.epoch_loss->value();
      state.call_back(&Callback::after_epoch, *this, scores);
    }
    if (!state.parallel.was_stopped()) state.parallel.save_checkpoint();  // A stop has saved already.
    state.call_back(&Callback::after_fit, *this);
  });
}

Scores Trainer::evaluate(const BatchSource& data) const {
  return paddle_dp::evaluate(world(), model(), state_->task, data);
}

void Trainer::predict(const BatchSource& data, const std::function<void(const Tensor&, const Tensor&)>& deliver) const {
  paddle_dp::predict(world(), model(), state_->task, data, deliver);
}

const Communicator& Trainer::world() const { return state_->world; }
const nn::Module& Trainer::model() const { return state_->model; }
const Optimizer& Trainer::optimizer() const { return state_->optimizer; }
const DataParallel& Trainer::parallel() const { return state_->parallel; }
int64_t Trainer::epochs() const { return state_->epochs; }
const RunLength& Trainer::length() const { return state_->length; }

}  // namespace paddle_dp
