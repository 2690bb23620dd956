#pragma once

#include <string>
#include <vector>

#include "collectives/core/message.h"
#include "collectives/core/topology.h"
#include "collectives/rendezvous/network.h"
#include "runtime/base/settings.h"

namespace paddle_dp {

using StarAddress = rendezvous::SocketAddress;

/// TCP connections from every other host's leader to rank 0, apart from the engine's. They carry the engine's addresses
/// during set-up, and then the messages of the `Watch`.
class Star {
 public:
  /// Rank 0 starts to listen at `bind_address`.
  Star(Topology topology, const std::string& bind_address);

  /// Rank 0's, for the others' `connect`.
  StarAddress address() const { return address_; }

  /// Collective among the leaders, who all know `ticket`. From then on the kernel ends a connection whose other end has
  /// not answered for `link_timeout`; it answers for a process that is busy or stopped.
  void connect(StarAddress hub, const std::string& ticket, Seconds link_timeout, Clock::time_point deadline);

  /// Collective among the leaders: `texts[h]` goes to host `h`, and element `h` of the result has come from it.
  std::vector<std::string> all_to_all(const std::vector<std::string>& texts, Clock::time_point deadline) const;

  /// By host. Rank 0 has one for every other host, and the others have only the first.
  std::vector<FileDescriptor> take_sockets() { return std::move(sockets_); }

 private:
  std::string receive_from(int host, Clock::time_point deadline) const;
  [[noreturn]] void fail_with(int host, const std::string& what) const;

  Topology topology_;
  StarAddress address_;
  FileDescriptor listener_;
  std::vector<FileDescriptor> sockets_;
};

}  // namespace paddle_dp
