#pragma once

#include <chrono>
#include <vector>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

using Clock = std::chrono::steady_clock;

inline Clock::time_point later(Clock::time_point time, std::chrono::duration<double> wait) {
  return time + std::chrono::duration_cast<Clock::duration>(wait);
}
inline Clock::time_point from_now(std::chrono::duration<double> wait) { return later(Clock::now(), wait); }

/// Whether a signal to the launcher ends the job, or is only passed on.
bool stops_the_job(int signal);

/// Whether such a signal has come, taken or not.
bool stop_was_requested();

/// The signals sent to the launcher, as something to poll. It blocks them for good, so it is made before any thread.
class Signals {
 public:
  Signals();

  int descriptor() const { return descriptor_.get(); }
  /// Those that have come since the last call. A second request to stop kills the ranks, so in a Slurm job a repeated
  /// SIGTERM is left out: one preemption sends several, and Slurm follows them with its own SIGKILL.
  std::vector<int> take();

 private:
  bool in_slurm_job_;
  FileDescriptor descriptor_;
  int last_signal_ = 0;
  Clock::time_point last_time_;
};

}  // namespace paddle_dp::launcher
