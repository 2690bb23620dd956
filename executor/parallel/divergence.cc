#include "executor/parallel/divergence.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace paddle_dp {

void LossHistory::add(int64_t steps_before, double loss) {
  if (!first_loss) first_loss = running_mean = lowest_mean = loss;
  if (loss <= lowest_mean + std::max(std::abs(lowest_mean), (*first_loss - lowest_mean) / 2))
    healthy_steps = steps_before;
  constexpr double weight_of_newest = 0.1;
  running_mean += weight_of_newest * (loss - running_mean);
  lowest_mean = std::min(lowest_mean, running_mean);
}

bool LossHistory::has_blown_up(double loss) const {
  return !std::isfinite(loss) || (first_loss && loss > 10 * std::max(std::abs(*first_loss), 1.0));
}

void NonFiniteSteps::add(int64_t step, const NonFiniteCause& cause) {
  if (count_++ == 0) first_step_ = step;
  last_step_ = step;
  if (cause_.parameter.empty()) cause_.parameter = cause.parameter;
  if (cause_.place.empty()) cause_.place = cause.place;
}

std::string NonFiniteSteps::describe() const {
  return fmt::format("{} not finite. It began {}, and {}",
                     count_ == 1 ? fmt::format("step {} was", first_step_)
                                 : fmt::format("steps {} to {} were", first_step_, last_step_),
                     cause_.place.empty() ? "in backward, with a finite loss on every rank" : cause_.place,
                     cause_.parameter.empty() ? "every gradient was finite"
                                              : "the first bad gradient was that of " + cause_.parameter);
}

}  // namespace paddle_dp
