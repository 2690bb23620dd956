#include "models/job/progress.h"

#include <iostream>

#include <fmt/core.h>

namespace paddle_dp::models {

void Progress::say(std::string_view line) const {
  if (prints_) std::cout << line << std::endl;
}

void Progress::record(const DataParallel& parallel, const StepResult& step) {
  constexpr std::chrono::seconds between_lines{2};
  last_end_ = Clock::now();
  if (losses_.empty()) first_start_ = last_end_ - std::chrono::nanoseconds(static_cast<int64_t>(step.seconds * 1e9));
  losses_.push_back(step.loss.value());
  step_seconds_.push_back(step.seconds);
  samples_ += step.samples;
  loss_since_line_.add(step.loss);
  if (losses_.size() > 1 && last_end_ - last_line_ < between_lines) return;
  last_line_ = last_end_;
  say(fmt::format("epoch {}, step {}: loss {:.4f}, {:.0f} samples/s{}", parallel.position().epoch + 1,
                  parallel.steps_taken(), std::exchange(loss_since_line_, {}).value(), samples_per_second(),
                  step.loss_scale != 1 ? fmt::format(", loss scale {:g}", step.loss_scale) : ""));
}

double Progress::median_step_ms() const {
  if (step_seconds_.empty()) return 0;
  std::vector<double> seconds = step_seconds_;
  const auto middle = seconds.begin() + std::ssize(seconds) / 2;
  std::nth_element(seconds.begin(), middle, seconds.end());
  return *middle * 1e3;
}

double Progress::samples_per_second() const {
  return samples_ == 0
             ? 0
             : static_cast<double>(samples_) / std::chrono::duration<double>(last_end_ - first_start_).count();
}

}  // namespace paddle_dp::models
