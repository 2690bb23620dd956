#pragma once

// All that needs nvcc. A kernel is a plain struct with a portable `operator()(Block, Shared&)`, so a host compiler with
// another version of this file can run the same source.

#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {

inline constexpr int block_lanes = 256;

struct Block {
  int64_t index;

  /// Calls `action(lane)` on each of the block's lanes, and returns when all have finished.
  template <class Action>
  __host__ __device__ __forceinline__ void each_lane(const Action& action) const {
#ifdef __CUDA_ARCH__
    action(static_cast<int>(threadIdx.x));
    __syncthreads();
#endif
  }
};

template <class Kernel>
__global__ void __launch_bounds__(block_lanes) run_blocks(const __grid_constant__ Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  kernel(Block{blockIdx.x}, shared);
}

/// Queues `kernel` for each of `blocks` blocks, which may be none.
template <class Kernel>
void launch_blocks(int64_t blocks, Kernel kernel, const Stream& stream) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096);
  if (blocks == 0) return;
  if (blocks > INT32_MAX) fail_in("a kernel's launch", "the tensor is too large");
  void* arguments[] = {&kernel};
  PADDLE_DP_CUDA(cudaLaunchKernel, reinterpret_cast<const void*>(run_blocks<Kernel>),
                 dim3(static_cast<unsigned>(blocks)), dim3(block_lanes), arguments, 0, use_stream(stream));
}

}  // namespace paddle_dp::cuda
