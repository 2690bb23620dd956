#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "collectives/core/topology.h"
#include "collectives/shm/channel.h"

namespace paddle_dp {

/// Every size at which shared memory changes its algorithm. The ranks of a host must agree on the first three,
/// so only the others follow this core's caches.
struct ShmTuning {
  /// From here on, peers read the caller's own buffer through the kernel. Tensors this long lie in huge pages; pinning
  /// small pages costs more than the copy that is saved.
  static constexpr int64_t direct_bytes = 2 << 20;
  /// Up to here a call is one step through the channel, wherever its buffers lie.
  int64_t one_step_bytes;
  /// What one step carries to each peer. It stays in the cache until they have read it.
  int64_t to_each_bytes;
  /// A reduction hands its results on in blocks of this size, while their sources are still in the first cache.
  int64_t block_bytes;
  /// A copy this long would push everything else out of the cache, and goes past it instead.
  int64_t uncached_bytes;

  static ShmTuning choose(int ranks, Crowding crowding) {
    constexpr int64_t kib = 1024;
    // Where the system does not know a cache, it says 0.
    const int64_t block = std::max<int64_t>(std::max(sysconf(_SC_LEVEL1_DCACHE_SIZE) / kib, 32L) / 2 / ranks, 2) * kib;
    const int64_t uncached = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE) / 2 / std::max(ranks, 2), 1024 * kib);
    const int64_t lane = Channel::lane_capacity(ranks);
    // Where ranks share cores a step costs a round of context switches, so there are few and large ones.
    if (crowding.oversubscribed()) return {128 * kib / ranks, lane, block, uncached};
    return {std::max(8 * kib / ranks, kib), std::min(std::max<int64_t>(512 / ranks, 32) * kib, lane), block, uncached};
  }
};

}  // namespace paddle_dp
