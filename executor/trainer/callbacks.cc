#include <cfloat>

#include <paddle_dp/sharding.h>
#include <paddle_dp/trainer.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// The best epoch so far.
struct BestEpoch {
  bool is_beaten_by(const Scores& scores) {
    const auto score = scores.find(goal.score);
    require(score != scores.end(), "the epoch has no score '{}' to watch; has fit been given validation data?",
            goal.score);
    const double its_cost = goal.maximise ? -score->second : score->second;
    const bool is_better = its_cost < cost;
    if (is_better) cost = its_cost;
    epochs_since = is_better ? 0 : epochs_since + 1;
    return is_better;
  }

  Goal goal;
  double cost = DBL_MAX;
  int64_t epochs_since = 0;
  NamedTensors weights{};
};

ExtraState saved_best_epoch(const std::string& callback, const std::shared_ptr<BestEpoch>& best) {
  static constexpr const char* standing = "#standing";  // Beside the weights' names.
  const auto save = [best] {
    NamedTensors saved = best->weights;
    saved[standing] = Tensor::from<double>({best->cost, static_cast<double>(best->epochs_since)});
    return saved;
  };
  const auto restore = [best](const NamedTensors& saved) {
    const std::vector<double> numbers = saved.at(standing).to_vector<double>();
    *best = {best->goal, numbers.at(0), static_cast<int64_t>(numbers.at(1)), saved};
    best->weights.erase(standing);
  };
  return {callback + '.' + best->goal.score, save, restore};
}

}  // namespace

Callback early_stopping(const Goal& goal, int64_t patience) {
  require(patience > 0, "early_stopping: the patience must be positive, not {}", patience);
  const auto best = std::make_shared<BestEpoch>(BestEpoch{goal});
  const auto stop_if_idle = [best, patience](const Trainer& trainer) {
    if (best->epochs_since >= patience) trainer.parallel().request_stop();
  };
  return {.after_epoch =
              [best, stop_if_idle](const Trainer& trainer, const Scores& scores) {
                if (!best->is_beaten_by(scores)) stop_if_idle(trainer);
              },
          .before_fit = stop_if_idle,
          .state = saved_best_epoch("early_stopping", best)};
}

Callback restore_best_model(const Goal& goal) {
  const auto best = std::make_shared<BestEpoch>(BestEpoch{goal});
  return {.after_epoch =
              [best](const Trainer& trainer, const Scores& scores) {
                if (!best->is_beaten_by(scores)) return;
                with_weights(trainer.model(), [&] {
                  for (const auto& [name, tensor] : trainer.model().state()) best->weights[name] = tensor.clone();
                });
              },
          .after_fit =
              [best](const Trainer& trainer) {
                if (!best->weights.empty()) trainer.model().load_state(best->weights);
              },
          .state = saved_best_epoch("best_model", best)};
}

Callback average_weights(const nn::WeightAverage& average) {
  return {.after_step =
              [average](const Trainer& trainer, const StepResult& step) {
                if (step.applied) with_weights(trainer.model(), [&] { average.update(); });
              },
          .state = extra_state("weight_average", average)};
}

Callback show_progress() {
  const auto progress = std::make_shared<std::unique_ptr<Progress>>();
  return {.after_step = [progress](const Trainer& trainer,
                                   const StepResult& step) { (*progress)->record(trainer.parallel(), step); },
          .after_fit = [progress](const Trainer&) { (*progress)->finish(); },
          .before_fit =
              [progress](const Trainer& trainer) {
                *progress = std::make_unique<Progress>(trainer.world(), trainer.length());
              }};
}

Callback write_curves(const std::filesystem::path& folder, const CurveOptions& options) {
  const auto curves = std::make_shared<std::unique_ptr<Curves>>();
  return {.after_step =
              [curves](const Trainer& trainer, const StepResult& step) {
                (*curves)->record(trainer.parallel(), trainer.optimizer(), step);
              },
          .after_epoch =
              [curves](const Trainer& trainer, const Scores& scores) {
                (*curves)->add(trainer.parallel().steps_taken(), "epoch", scores);
              },
          .before_fit =
              [curves, folder, options](const Trainer& trainer) {
                if (!*curves) *curves = std::make_unique<Curves>(trainer.world(), folder, options);
              }};
}

}  // namespace paddle_dp
