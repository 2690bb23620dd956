#pragma once

#include <vector>

#include <paddle_dp/communicator.h>

#include "runtime/base/restart_memory.h"

namespace paddle_dp {

/// Which ranks may be lost together, and who keeps a copy of each rank's slices. In an elastic job each launcher counts
/// as a host, and its ranks send their slices to the next host that stays. Any other job ends with its first lost host,
/// so it counts as one, and sends nothing.
struct HostRing {
  /// Collective.
  static HostRing of(const Communicator& world, const RestartNotices& notices, bool is_leaving);

  /// Whether each rank that leaves in `later` has its copy, by this ring, on a host that stays, if any does.
  bool outlasts(const HostRing& later) const;

  int rank = 0;
  /// This rank's place among those of its launcher.
  int holder = 0;
  int host = 0, rank_in_host = 0, ranks_of_host = 1;
  /// For each rank. A buddy of -1 stands for none.
  std::vector<int> buddies;
  std::vector<bool> leaves;
};

}  // namespace paddle_dp
