#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace paddle_dp {

/// Runs jobs, which must not throw, in order on a thread of its own, which starts with the first job. One thread at a
/// time may call.
class Worker {
 public:
  /// Finishes the jobs.
  ~Worker();

  void post(std::function<void()> job);
  bool is_idle() const { return unfinished_.load(std::memory_order_acquire) == 0; }
  /// Returns when all jobs are done.
  void drain() const {
    while (const int unfinished = unfinished_.load(std::memory_order_acquire)) unfinished_.wait(unfinished);
  }

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> jobs_;  // An empty one ends the thread.
  std::atomic<int> unfinished_ = 0;
  std::thread thread_;
};

}  // namespace paddle_dp
