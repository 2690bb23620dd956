#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collectives/rendezvous/network.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Where a rank takes connections for point-to-point messages.
struct Door {
  uint64_t secret = 0;  ///< What a caller must know, besides the job's token.
  rendezvous::SocketAddress address;
};

/// The ranks learn each other's doors when their group forms, because later only two of them take part.
struct Doors {
  /// Binds `own` to a free port. It does not listen, so a job that sends no messages has no open port.
  Door reserve(const std::string& bind_address);

  FileDescriptor own;
  std::vector<Door> by_rank;
};

}  // namespace paddle_dp
