#pragma once

#include <paddle_dp/device.h>

namespace paddle_dp {

/// While one exists, this thread's kernels run on one thread, unless it was made with `false`.
class OneThread {
 public:
  explicit OneThread(bool enabled = true) : threads_(enabled ? cpu_threads() : 1) {
    if (threads_ > 1) set_cpu_threads(1);
  }
  ~OneThread() {
    if (threads_ > 1) set_cpu_threads(threads_);
  }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int threads_;
};

}  // namespace paddle_dp
