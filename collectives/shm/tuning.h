#pragma once

#include <algorithm>
#include <cstdint>

#include "collectives/core/topology.h"
#include "collectives/shm/channel.h"

namespace paddle_dp {

/// Every size at which shared memory changes its algorithm. All ranks of a host arrive at the same ones.
struct ShmTuning {
  /// Up to here a call is one step through the channel, wherever its buffers lie.
  int64_t one_step_bytes;
  /// What one step carries to all peers, and to each. It stays in the cache until they have read it.
  int64_t to_all_bytes;
  int64_t to_each_bytes;
  /// A reduction hands its results on in blocks of this size, while their sources are still in the first cache.
  int64_t block_bytes;
  /// A copy this long would push everything else out of the cache, and goes past it instead.
  int64_t uncached_bytes;

  static ShmTuning choose(int ranks, Crowding crowding) {
    constexpr int64_t kib = 1024;
    const int64_t block = std::max<int64_t>(16 / ranks, 2) * kib;
    const int64_t lane = Channel::lane_capacity(ranks);
    // Where ranks share cores a step costs a round of context switches, so there are few and large ones.
    if (crowding.oversubscribed()) return {128 * kib / ranks, Channel::capacity, lane, block, 8192 * kib};
    return {std::max(8 * kib / ranks, kib), 256 * kib, std::min(std::max<int64_t>(512 / ranks, 32) * kib, lane), block,
            8192 * kib};
  }
};

}  // namespace paddle_dp
