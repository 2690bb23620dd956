#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <paddle_dp/collectives.h>

#include "runtime/base/settings.h"

namespace paddle_dp {

/// The end of a started call on the host. Thread-safe.
class Completion {
 public:
  using Callback = std::function<void(std::exception_ptr)>;

  /// A thread that waits calls `while_waiting`, if there is one, every `Monitor::interval`.
  explicit Completion(std::function<void()> while_waiting) : while_waiting_(std::move(while_waiting)) {}

  /// Called once, with no lock held, since it runs the callbacks.
  void finish(const std::exception_ptr& error, int source = any_source);
  /// Returns whether it has finished.
  bool wait_for(Seconds timeout);
  void then(Callback callback);
  /// Whether a thread waits, or a callback.
  bool is_awaited();

  /// These are settled once it has finished.
  const std::exception_ptr& error() const { return error_; }
  int source() const { return source_; }

  /// Whether this thread is inside a callback. A call or a wait there would hold up the thread that it waits for.
  static bool is_in_callback();

 private:
  const std::function<void()> while_waiting_;
  std::mutex mutex_;
  std::condition_variable finished_;
  bool has_finished_ = false;
  int waiting_threads_ = 0;
  std::exception_ptr error_;
  int source_ = any_source;
  std::vector<Callback> callbacks_;
};

inline constexpr Seconds for_ever = Seconds::max();

class Work::Pending {
 public:
  explicit Pending(std::shared_ptr<Completion> completion) : on_host(std::move(completion)) {}
  ~Pending();

  void join_compute_stream();

  const std::shared_ptr<Completion> on_host;
  Event on_card;
  std::vector<Tensor> held_on_card;
};

}  // namespace paddle_dp
