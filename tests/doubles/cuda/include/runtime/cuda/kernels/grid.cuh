#pragma once

// Takes the place of the real file, so that a host compiler builds the kernels and the simulated card runs them.

#include <cstring>

#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {

inline constexpr int block_lanes = 256;

// A card promises no order of lanes or blocks. Here odd blocks run their lanes backwards, and the last block is first.
struct Block {
  int64_t index;

  template <class Action>
  void each_lane(const Action& action) const {
    for (int i = 0; i < block_lanes; ++i) action(index % 2 == 0 ? i : block_lanes - 1 - i);
  }
};

/// Queues `run` for each block, with a copy of the arguments whose addresses the host can use.
void launch_on_simulated_card(int64_t blocks, const void* arguments, size_t bytes,
                              void (*run)(const void* arguments, Block), const Stream& stream);

template <class Kernel>
void launch_blocks(int64_t blocks, Kernel kernel, const Stream& stream) {
  const auto run = [](const void* arguments, Block block) {
    typename Kernel::Shared shared;
    std::memset(static_cast<void*>(&shared), 0xFF, sizeof shared);
    (*static_cast<const Kernel*>(arguments))(block, shared);
  };
  launch_on_simulated_card(blocks, &kernel, sizeof kernel, run, stream);
}

}  // namespace paddle_dp::cuda
