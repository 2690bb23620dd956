#include <cmath>
#include <numbers>

#include <paddle_dp/optim.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// `fall` goes from 1 to 0 as its argument goes from 0 to 1.
Schedule rise_then_fall(int64_t steps, int64_t warmup, double final_factor, double (*fall)(double)) {
  require(warmup >= 0 && warmup <= steps, "a schedule of {} steps cannot warm up for {}", steps, warmup);
  return [=](int64_t step) {
    if (step < warmup) return static_cast<double>(step + 1) / static_cast<double>(warmup);
    if (step >= steps) return final_factor;
    return std::lerp(final_factor, 1.0, fall(static_cast<double>(step - warmup) / static_cast<double>(steps - warmup)));
  };
}

}  // namespace

Schedule linear_schedule(int64_t steps, int64_t warmup, double final_factor) {
  return rise_then_fall(steps, warmup, final_factor, [](double done) { return 1 - done; });
}

Schedule cosine_schedule(int64_t steps, int64_t warmup, double final_factor) {
  return rise_then_fall(steps, warmup, final_factor,
                        [](double done) { return (1 + std::cos(std::numbers::pi * done)) / 2; });
}

Schedule step_schedule(int64_t interval, double factor) {
  require(interval > 0, "step_schedule: the interval must be positive, not {}", interval);
  return [=](int64_t step) {
    const int64_t drops = step / interval;
    return std::pow(factor, static_cast<double>(drops));
  };
}

}  // namespace paddle_dp
