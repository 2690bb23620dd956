#pragma once

#include <paddle_dp/communicator.h>

#include "collectives/core/topology.h"

// What the layers above may know of a group, without its back ends.
namespace paddle_dp {

const Topology& topology_of(const Communicator& world);

/// The same on all its ranks, and no other group's.
uint64_t id_of(const Communicator& world);

}  // namespace paddle_dp
