#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include <nccl.h>

#include "collectives/core/card_backend.h"

namespace paddle_dp {

/// A non-blocking NCCL communicator whose waits all end. NCCL has no timeout and does not notice a dead peer, so a
/// thread watches the queued work and the group's monitor, and aborts the communicator when the work cannot end.
/// The card's next wait then throws, so that nobody takes what an aborted collective has left for its result.
class GuardedComm {
 public:
  /// Collective.
  explicit GuardedComm(const CardSetup& setup);
  /// Waits for the queued work, unless the group is broken.
  ~GuardedComm();

  /// Makes the `calls` of `function` as one group, and returns when NCCL has put them on their stream. `calls` returns
  /// the first error.
  void enqueue(const char* function, const std::function<ncclResult_t(ncclComm_t)>& calls);
  /// `done` follows all that has been enqueued for `call`.
  void watch(const Fingerprint& call, const Event& done);

 private:
  struct Queued {
    Fingerprint call;
    Event done;
  };

  // The rest need `mutex_`, which also keeps a second thread out of NCCL.
  void settle(const char* function, ncclResult_t result, Seconds limit);
  ncclResult_t state() const;
  Failure failure_in(const char* function, ncclResult_t result) const;
  std::optional<Failure> obstacle(std::string_view awaited, Clock::time_point since, Seconds limit);
  void forget_finished();
  void inspect();
  CommunicationError give_up(const Failure& failure);
  void abort();
  void finalize();

  const Device device_;
  Monitor& monitor_;
  std::mutex mutex_;
  ncclComm_t comm_ = nullptr;  // Null once aborted.
  bool unwatched_work_ = false;
  std::deque<Queued> queued_;
  Clock::time_point oldest_since_;
  std::optional<Clock::time_point> departure_seen_;
  std::future<void> aborted_;
  std::condition_variable_any tick_;
  std::jthread watchdog_;
};

}  // namespace paddle_dp
