#include "collectives/core/work.h"

#include <paddle_dp/trace.h>

#include "collectives/core/monitor.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

thread_local bool in_callback = false;

void run_callback(Completion::Callback callback, const std::exception_ptr& error) {
  const bool was_in_callback = std::exchange(in_callback, true);
  try {
    callback(error);
  } catch (const std::exception& thrown) {
    log_warning("a callback of Work::then has thrown: {}", thrown.what());
  }
  callback = {};  // It may hold the last handle to the communicator.
  in_callback = was_in_callback;
}

}  // namespace

bool Completion::is_in_callback() { return in_callback; }

void Completion::finish(const std::exception_ptr& error, int source) {
  std::vector<Callback> callbacks;
  {
    const std::scoped_lock lock(mutex_);
    error_ = error;
    source_ = source;
    has_finished_ = true;
    callbacks.swap(callbacks_);
  }
  finished_.notify_all();
  for (Callback& callback : callbacks) run_callback(std::exchange(callback, {}), error);
}

bool Completion::wait_for(Seconds timeout) {
  std::unique_lock lock(mutex_);
  if (has_finished_ || timeout.count() <= 0) return has_finished_;
  require(!in_callback, "a callback of Work::then must not wait for another call");
  const Clock::time_point start = Clock::now();
  ++waiting_threads_;
  for (Seconds left = timeout; left.count() > 0; left = timeout - (Clock::now() - start)) {
    if (finished_.wait_for(lock, std::min<Seconds>(left, Monitor::interval), [&] { return has_finished_; })) break;
    lock.unlock();
    if (while_waiting_) while_waiting_();
    lock.lock();
  }
  --waiting_threads_;
  return has_finished_;
}

bool Completion::is_awaited() {
  const std::scoped_lock lock(mutex_);
  return waiting_threads_ > 0 || !callbacks_.empty();
}

void Completion::then(Callback callback) {
  {
    const std::scoped_lock lock(mutex_);
    if (!has_finished_) return callbacks_.push_back(std::move(callback));
  }
  run_callback(std::move(callback), error_);
}

void Work::Pending::join_compute_stream() {
  if (!held_on_card.empty()) Stream::compute(held_on_card[0].device()).wait(on_card);
}

// Freed memory is reused in the order of the compute stream.
Work::Pending::~Pending() try { join_compute_stream(); } catch (const Error& error) {
  log_warning("{}", error.what());
  return;
}

void Work::wait() const {
  if (!pending_) return;
  if (!done()) {
    const RecordEvent waiting("wait", EventType::communication);
    wait_for(for_ever);
  }
  if (pending_->on_host->error()) std::rethrow_exception(pending_->on_host->error());
  pending_->join_compute_stream();
}

bool Work::wait_for(Seconds timeout) const { return !pending_ || pending_->on_host->wait_for(timeout); }

bool Work::done() const { return wait_for({}); }

void Work::then(std::function<void(std::exception_ptr)> callback) const {
  pending_ ? pending_->on_host->then(std::move(callback)) : run_callback(std::move(callback), nullptr);
}

int Work::source() const {
  require(pending_ && done() && pending_->on_host->source() != any_source,
          "Work::source: this is not a receive that has succeeded");
  return pending_->on_host->source();
}

}  // namespace paddle_dp
