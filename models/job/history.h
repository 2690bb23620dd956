#pragma once

#include <chrono>
#include <vector>

#include <paddle_dp/data_parallel.h>

namespace paddle_dp::models {

/// Remembers a run's steps for its report.
class History {
 public:
  void record(const StepResult& step);

  const std::vector<double>& losses() const { return losses_; }
  int64_t samples() const { return samples_; }
  /// These are 0 before the first step. The rate includes loading.
  double median_step_ms() const;
  double samples_per_second() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<double> losses_, step_seconds_;
  int64_t samples_ = 0;
  Clock::time_point first_start_, last_end_;
};

}  // namespace paddle_dp::models
