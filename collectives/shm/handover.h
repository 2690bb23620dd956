#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collectives/core/message.h"
#include "collectives/core/topology.h"
#include "collectives/shm/segment.h"

namespace paddle_dp {

/// Passes segments from a host's leader to its other ranks, over abstract Unix sockets, which leave nothing behind.
/// Both ends must belong to one user, and a rank must know the ticket.
class Handover {
 public:
  /// A leader that expects other ranks `listens`.
  explicit Handover(bool listens);

  /// Where it listens.
  uint64_t address() const { return address_; }

  /// Connects the ranks of this host to the leader that listens at `leader`. Throws if one does not come.
  void connect(const Topology& topology, uint64_t leader, const std::string& ticket, Clock::time_point deadline);
  /// During set-up: returns when all ranks of the host have called it, and throws if one is lost.
  void meet(const Topology& topology, Clock::time_point deadline) const;

  /// During set-up: messages between the leader and another rank, each of which names the other by its local rank.
  void send(int local_peer, const std::string& message) const;
  std::string receive(const Topology& topology, int local_peer, Clock::time_point deadline) const;

  /// The leader's side: creates a segment and sends it. It does not wait, and a lost rank is no error here.
  std::shared_ptr<Segment> offer(int64_t bytes) const;
  /// The other ranks' side.
  std::shared_ptr<Segment> take(Clock::time_point deadline) const;

 private:
  uint64_t address_ = random_id();
  FileDescriptor listener_;
  FileDescriptor leader_;
  std::vector<FileDescriptor> members_;  // The leader's, by local rank.
};

}  // namespace paddle_dp
