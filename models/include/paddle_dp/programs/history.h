#pragma once

#include <chrono>
#include <vector>

#include <paddle_dp/data_parallel.h>

namespace paddle_dp::models {

/// Remembers a run's steps for its report.
class History {
 public:
  using Clock = std::chrono::steady_clock;

  /// Before any other: the steps that the run took before its ranks last started. The rate leaves them out.
  void add_earlier(const std::vector<StepResult>& steps);
  void record(const StepResult& step);
  /// Says that this much of the time since the last step was not spent on training.
  void leave_out(Clock::duration time) { paused_ += time; }

  const std::vector<double>& losses() const { return losses_; }
  int64_t samples() const { return samples_; }
  /// These are 0 before the first step. The rate includes loading.
  double median_step_ms() const;
  double samples_per_second() const;

 private:
  std::vector<double> losses_, step_seconds_;
  int64_t samples_ = 0, earlier_samples_ = 0;
  Clock::time_point first_start_, last_end_;
  Clock::duration paused_{};
};

}  // namespace paddle_dp::models
