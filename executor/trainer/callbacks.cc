#include <cmath>

#include <paddle_dp/trainer.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

class BestScore {
 public:
  explicit BestScore(Goal goal) : goal_(std::move(goal)) {}

  bool is_beaten_by(const Scores& scores) {
    const auto score = scores.find(goal_.score);
    require(score != scores.end(), "the epoch has no score '{}' to watch; has fit been given validation data?",
            goal_.score);
    const double cost = goal_.maximise ? -score->second : score->second;
    const bool is_better = cost < lowest_cost_;
    if (is_better) lowest_cost_ = cost;
    return is_better;
  }

 private:
  Goal goal_;
  double lowest_cost_ = INFINITY;
};

}  // namespace

Callback early_stopping(const Goal& goal, int64_t patience) {
  require(patience > 0, "early_stopping: the patience must be positive, not {}", patience);
  return {.after_epoch = [best = BestScore(goal), patience, idle = int64_t{0}](const Trainer& trainer,
                                                                               const Scores& scores) mutable {
    idle = best.is_beaten_by(scores) ? 0 : idle + 1;
    if (idle >= patience) trainer.parallel().request_stop();
  }};
}

Callback restore_best_model(const Goal& goal) {
  const auto weights = std::make_shared<NamedTensors>();
  return {.after_epoch =
              [best = BestScore(goal), weights](const Trainer& trainer, const Scores& scores) mutable {
                if (!best.is_beaten_by(scores)) return;
                for (const auto& [name, tensor] : trainer.model().state()) (*weights)[name] = tensor.clone();
              },
          .after_fit =
              [weights](const Trainer& trainer) {
                if (!weights->empty()) trainer.model().load_state(*weights);
              }};
}

}  // namespace paddle_dp
