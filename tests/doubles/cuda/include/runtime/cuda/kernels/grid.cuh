#pragma once

// Takes the place of the real file, so that a host compiler builds the kernels and the simulated card runs them.

#include <cstring>
#include <typeinfo>

#include "runtime/cuda/card.h"
#include "tests/doubles/cuda/lanes.h"
#include "tests/doubles/simulated_card.h"

namespace paddle_dp::cuda {

using doubles::block_lanes;
using doubles::warp_lanes;

struct Block {
  int64_t index;
  int lane = 0;

  void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) const {
    doubles::wait_at_barrier({file, line});
  }

  template <class T>
  T shuffle_xor(T value, int distance, const char* file = __builtin_FILE(), int line = __builtin_LINE()) const {
    T received;
    doubles::exchange_in_warp({&value, &received, sizeof value, distance}, {file, line});
    return received;
  }
};

inline void demand_16_byte_boundary(const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % 16 != 0) doubles::violation("a 16-byte access is misaligned");
}

inline uint4 load_16_bytes(const void* address) {
  demand_16_byte_boundary(address);
  uint4 bytes;
  std::memcpy(&bytes, address, sizeof bytes);
  return bytes;
}

inline void store_16_bytes(void* address, uint4 bytes) {
  demand_16_byte_boundary(address);
  std::memcpy(address, &bytes, sizeof bytes);
}

/// Queues `run` for each block, with a copy of the arguments whose addresses the host can use.
void launch_on_simulated_card(int64_t blocks, const void* arguments, size_t bytes,
                              void (*run)(const void* arguments, Block), const Stream& stream);

template <class Kernel>
struct SimulatedBlock {
  static void run(const void* arguments, Block block) {
    SimulatedBlock own{*static_cast<const Kernel*>(arguments), block.index};
    std::memset(static_cast<void*>(&own.shared), 0xFF, sizeof own.shared);
    doubles::run_lanes(run_lane, &own);
  }
  static void run_lane(void* context, int lane) {
    auto& own = *static_cast<SimulatedBlock*>(context);
    own.kernel(Block{own.index, lane}, own.shared);
  }

  static inline std::atomic<bool>& has_run = doubles::list_kernel(typeid(Kernel));
  const Kernel& kernel;
  int64_t index;
  typename Kernel::Shared shared;
};

template <class Kernel>
void launch_blocks(int64_t blocks, Kernel kernel, const Stream& stream) {
  if (blocks > 0) SimulatedBlock<Kernel>::has_run = true;
  launch_on_simulated_card(blocks, &kernel, sizeof kernel, SimulatedBlock<Kernel>::run, stream);
}

}  // namespace paddle_dp::cuda
