#include <cmath>
#include <numeric>

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/trainer.h>

#include "executor/data/seeking.h"
#include "executor/parallel/diagnosis.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Runs `action`, and tells the other ranks why if it fails.
template <class Action>
auto sharing_failure(const Communicator& world, const Action& action) try {
  return action();
} catch (const CommunicationError&) {
  throw;
} catch (const Diverged&) {  // All ranks throw it together, and the program may go on.
  throw;
} catch (const std::exception& error) {
  world.abort(error.what());
  throw;
}

class EvaluationMode {
 public:
  explicit EvaluationMode(const nn::Module& model) : model_(model), was_training_(model.is_training()) { model.eval(); }
  ~EvaluationMode() { model_.train(was_training_); }

 private:
  const nn::Module& model_;
  bool was_training_;
  NoGrad unrecorded_;
};

// Calls `visit` with this rank's parts of each step until no rank has a sample. Returns all ranks' samples.
int64_t for_each_step(const Communicator& world, const BatchSource& data,
                      const std::function<void(const std::vector<Batch>&)>& visit) {
  for (int64_t total = 0;;) {
    std::vector<Batch> parts = data();
    std::array<int64_t, 1> samples{};
    for (Batch& part : parts) {
      samples[0] += part.size();
      part = part.to(world.device());
    }
    all_reduce(world, Tensor::wrap<int64_t>(samples));
    if (samples[0] == 0) return total;
    total += samples[0];
    visit(parts);
  }
}

Tensor rows_in_order_of(const Tensor& ids, const Tensor& rows) {
  const std::span<const int64_t> keys = ids.values<int64_t>();
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t position) { return keys[position]; });
  return embedding(rows, Tensor::from(order)).value();
}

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
        step.backward(task.loss(task.forward(part), part));
      }
      return step.commit();
    });
  }
};

Trainer::Trainer(const Communicator& world, const nn::Module& model, const Optimizer& optimizer, Task task,
                 TrainerOptions options) {
  const auto loss = std::make_shared<Mean>();
  std::vector<ExtraState>& extras = options.parallel.checkpoints.extras;
  extras.push_back(saved_mean("trainer", loss));
  for (const Callback& callback : options.callbacks) {
    if (callback.state) extras.push_back(*callback.state);
  }
  const DataParallel parallel(world, model, optimizer, options.parallel);
  state_ = std::make_shared<State>(
      State{world, model, optimizer, std::move(task), std::move(options), parallel, loss, parallel.position().epoch});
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

Scores evaluate(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data) {
  const EvaluationMode mode(model);
  return sharing_failure(world, [&] {
    Mean loss;
    const int64_t samples = for_each_step(world, data, [&](const std::vector<Batch>& parts) {
      for (const Batch& part : parts) {
        const Variable output = task.forward(part);
        loss.add(task.loss(output, part));
        for (const std::shared_ptr<Metric>& metric : task.metrics) metric->add(output.value(), part);
      }
    });
    const Mean total = loss.across(world);
    if (!std::isfinite(total.sum)) {
      const std::string place = place_of_origin(world, {.loss = loss.sum});
      wait_until_all_know(world);
      fail<Diverged>("the evaluation's loss is not finite. It began {}", place);
    }
    Scores scores{{"evaluated", static_cast<double>(samples)}, {"loss", total.value()}};
    for (const std::shared_ptr<Metric>& metric : task.metrics) scores.merge(metric->finish(world));
    return scores;
  });
}

Scores Trainer::evaluate(const BatchSource& data) const {
  return paddle_dp::evaluate(world(), model(), state_->task, data);
}

void predict(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data,
             const std::function<void(const Tensor&, const Tensor&)>& deliver) {
  const EvaluationMode mode(model);
  const auto predict_step = [&](const std::vector<Batch>& parts) {
    require(!parts.empty(), "predict: a rank without samples must give a part without samples");
    std::vector<Variable> own_ids;
    std::vector<Variable> own_outputs;
    for (const Batch& part : parts) {
      own_ids.emplace_back(part.ids);
      const Variable& output = own_outputs.emplace_back(task.forward(part).value().to(cpu));
      require(output.rank() > 0 && output.size(0) == part.size(),
              "predict: the output {} has no row for each of {} samples", output.shape(), part.size());
    }
    const Tensor ids = all_gather(world, concat(own_ids, 0).value());
    const Tensor outputs = all_gather(world, concat(own_outputs, 0).value());
    deliver(rows_in_order_of(ids, ids), rows_in_order_of(ids, outputs));
  };
  sharing_failure(world, [&] { for_each_step(world, data, predict_step); });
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
