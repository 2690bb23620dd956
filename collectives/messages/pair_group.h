#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "collectives/core/formation.h"
#include "collectives/core/monitor.h"

namespace paddle_dp {

/// Carries the large messages from one rank to another, as broadcasts in a group of those two. So they go by the back
/// ends of the collectives: shared memory, Gloo or MPI, and NCCL. Both ranks make one, and give it the matched messages
/// in the same order. It works on a thread of its own. Thread-safe.
class PairGroup {
 public:
  /// Called on any thread, with a failure in the numbers of the whole group, once the tensor is no longer used.
  using Done = std::function<void(const std::optional<Failure>&)>;

  /// `whole` and `job` are those of the group that the messages belong to. The other end must `hear` what this one
  /// gives to `tell`.
  PairGroup(const Topology& whole, JobContext job, int sender, int receiver, std::function<void(const Contact&)> tell);
  ~PairGroup();

  void hear(const Contact& other);
  /// Returns false, and never calls `done`, if it has failed.
  bool carry(Tensor tensor, Done done);
  /// Fails what it has been given.
  void abort(const Failure& failure);

 private:
  void serve(const JobContext& job);
  Contacts introduce(const Contact& own);

  const int other_;  // In the whole group.
  Topology topology_;
  const std::function<void(const Contact&)> tell_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::optional<Contact> heard_;
  std::deque<std::pair<Tensor, Done>> waiting_;
  std::optional<Failure> failure_;
  bool is_ending_ = false;
  std::optional<Communicator> pair_;
  std::thread thread_;
};

}  // namespace paddle_dp
