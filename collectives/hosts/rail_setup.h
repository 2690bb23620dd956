#pragma once

#include "collectives/hosts/rail.h"
#include "collectives/shm/handover.h"

namespace paddle_dp {

/// Connects the rails of a group. The leaders meet through their star. The other rails' addresses then travel on the
/// leaders' authenticated links, and each of those rails proves a ticket of its own, derived from the leaders'.
struct RailSetup {
  Monitor& monitor;
  Engine& engine;
  const Handover& handover;
  /// The ranks whose local rank is below this get a rail. No host has fewer ranks.
  int rails;
  Clock::time_point deadline;

  /// Collective, with `connect_member` on the other ranks. All leaders know `ticket`, and `star` is connected.
  std::unique_ptr<Rail> connect_leader(Star& star, const std::string& ticket) const;
  /// Null for a rank that gets no rail.
  std::unique_ptr<Rail> connect_member() const;
};

}  // namespace paddle_dp
