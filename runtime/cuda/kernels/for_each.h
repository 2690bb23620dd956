#pragma once

#include "runtime/cuda/kernels/divisor.h"
#include "runtime/cuda/kernels/elements.h"
#include "runtime/cuda/kernels/grid.cuh"

namespace paddle_dp::cuda {

/// For a kernel whose lanes share nothing.
struct NothingShared {};

PADDLE_DP_PORTABLE int64_t divide_up(int64_t count, int64_t each) { return (count + each - 1) / each; }

template <class Action>
struct EachIndex {
  using Shared = NothingShared;
  Action action;
  int64_t count;

  PADDLE_DP_PORTABLE void operator()(Block block, Shared& /*shared*/) const {
    const int64_t i = block.index * block_lanes + block.lane;
    if (i < count) action(i);
  }
};

/// Queues `action(i)` for each i below `count`. Neighbouring lanes get neighbouring numbers.
template <class Action>
void for_each(int64_t count, const Action& action, const Stream& stream) {
  launch_blocks(divide_up(count, block_lanes), EachIndex<Action>{action, count}, stream);
}

}  // namespace paddle_dp::cuda
