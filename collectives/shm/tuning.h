#pragma once

#include <algorithm>
#include <cstdint>

#include "collectives/core/topology.h"
#include "collectives/shm/channel.h"

namespace paddle_dp {

/// Every size at which shared memory changes its algorithm. All ranks of a host arrive at the same ones.
struct ShmTuning {
  /// Up to here a call is one step through the slots, wherever its buffers lie.
  int64_t one_step_bytes;
  /// What a rank copies into its slot for one step. It stays in the core's own cache until the peers have read it.
  int64_t staged_bytes;
  /// What all ranks together reduce in mapped buffers before they fetch each other's results, for the same reason.
  int64_t mapped_bytes;

  static ShmTuning choose(int ranks, Crowding crowding) {
    constexpr int64_t kib = 1024;
    // Where ranks share cores a step costs a round of context switches, so there are few and large ones.
    if (crowding.oversubscribed()) return {128 * kib / ranks, Channel::capacity, 2048 * kib * ranks};
    return {std::max(8 * kib / ranks, kib), std::min(64 * kib * ranks, Channel::capacity), 256 * kib * ranks};
  }
};

}  // namespace paddle_dp
