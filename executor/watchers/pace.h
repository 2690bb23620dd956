#pragma once

#include <chrono>

#include <paddle_dp/data_parallel.h>

#include "runtime/base/settings.h"

namespace paddle_dp {

/// The loss and the speed of the steps since the last `restart`. Its time includes loading.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  void add(const StepResult& step) {
    end_ = Clock::now();
    if (start_ == Clock::time_point()) start_ = end_ - std::chrono::ceil<Clock::duration>(Seconds(step.seconds));
    ++steps_;
    samples_ += step.samples;
    loss_.add(step.loss);
  }
  void restart() {
    start_ = end_;
    steps_ = samples_ = 0;
    loss_ = {};
  }

  int64_t steps() const { return steps_; }
  Seconds time() const { return end_ - start_; }
  double loss() const { return loss_.value(); }
  double samples_per_second() const { return static_cast<double>(samples_) / time().count(); }

 private:
  Clock::time_point start_, end_;
  int64_t steps_ = 0, samples_ = 0;
  Mean loss_;
};

}  // namespace paddle_dp
