#include <cfloat>

#include <paddle_dp/loss_scaler.h>
#include <paddle_dp/ops.h>

#include "runtime/base/check.h"

namespace paddle_dp {

LossScaler::LossScaler(const LossScalerOptions& options) : options_(options), progress_{options.initial_scale} {
  for (const double scale : {options.initial_scale, options.min_scale, options.max_scale}) {
    require(scale >= FLT_MIN && scale <= FLT_MAX, "a loss scale must be a positive float32, not {}", scale);
  }
  require(options.min_scale <= options.max_scale, "the loss scale's floor {} is above its ceiling {}",
          options.min_scale, options.max_scale);
  require(options.growth >= 1 && options.backoff > 0 && options.backoff <= 1,
          "a loss scale needs a growth of at least 1 and a backoff in (0, 1], not {} and {}", options.growth,
          options.backoff);
  require(options.growth_interval > 0 && options.patience > 0,
          "a loss scaler's growth interval and patience must be positive, not {} and {}", options.growth_interval,
          options.patience);
  options_.min_scale = std::min(options.min_scale, scale());
  options_.max_scale = std::max(options.max_scale, scale());
}

Variable LossScaler::scaled(const Loss& loss) const { return loss.mean() * scale(); }

UpdateResult LossScaler::step(const Optimizer& optimizer) {
  const UpdateResult result = optimizer.step({.gradient_scale = 1 / scale(), .skip_overflow = true});
  update(!result.applied);
  require<Diverged>(
      !is_stuck(), "training has diverged: gradients were not finite in {} steps in a row at the lowest loss scale, {}",
      progress_.overflows_at_floor, scale());
  return result;
}

void LossScaler::update(bool overflowed) {
  auto& [scale, good_steps, overflows_at_floor] = progress_;
  const double before = scale;
  good_steps = overflowed ? 0 : (good_steps + 1) % options_.growth_interval;
  if (good_steps == 0) {
    scale =
        std::clamp(scale * (overflowed ? options_.backoff : options_.growth), options_.min_scale, options_.max_scale);
  }
  overflows_at_floor = overflowed && scale == before ? overflows_at_floor + 1 : 0;
}

}  // namespace paddle_dp
