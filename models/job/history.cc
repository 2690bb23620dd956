#include <algorithm>

#include <paddle_dp/programs/history.h>

namespace paddle_dp::models {

void History::add_earlier(const std::vector<StepResult>& steps) {
  for (const StepResult& step : steps) record(step);
  earlier_samples_ = samples_;
  first_start_ = {};
}

void History::record(const StepResult& step) {
  last_end_ = Clock::now() - paused_;
  if (first_start_ == Clock::time_point())
    first_start_ = last_end_ - std::chrono::nanoseconds(static_cast<int64_t>(step.seconds * 1e9));
  losses_.push_back(step.loss.value());
  step_seconds_.push_back(step.seconds);
  samples_ += step.samples;
}

double History::median_step_ms() const {
  if (step_seconds_.empty()) return 0;
  std::vector<double> seconds = step_seconds_;
  const auto middle = seconds.begin() + std::ssize(seconds) / 2;
  std::nth_element(seconds.begin(), middle, seconds.end());
  return *middle * 1e3;
}

double History::samples_per_second() const {
  const int64_t timed = samples_ - earlier_samples_;
  return timed == 0 ? 0 : static_cast<double>(timed) / std::chrono::duration<double>(last_end_ - first_start_).count();
}

}  // namespace paddle_dp::models
