#pragma once

// All that needs nvcc. A kernel is a plain struct with a portable `operator()(Block, Shared&)`, which every lane (CUDA
// thread) of a block calls. So a host compiler with another version of this file can run the same source.

#include <cstring>

#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr int block_lanes = 256;

/// A block, as one of its lanes sees it.
struct Block {
  int64_t index;
  int lane;

  /// Waits for all of the block's lanes, whose writes are then visible. All must reach this same call.
  __host__ __device__ __forceinline__ void barrier() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  /// The `value` of the lane `lane ^ distance`, which is in the same warp. All lanes of the warp must reach this same
  /// call. It does not order their accesses to memory.
  template <class T>
  __host__ __device__ __forceinline__ T shuffle_xor(T value, int distance) const {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % sizeof(uint32_t) == 0);
#ifdef __CUDA_ARCH__
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof value);
    for (uint32_t& word : words) word = __shfl_xor_sync(0xFFFFFFFFU, word, distance);
    memcpy(&value, words, sizeof value);
#endif
    return value;
  }
};

/// One instruction each. The address is in a tensor, and must be a multiple of 16.
__host__ __device__ __forceinline__ uint4 load_16_bytes(const void* address) {
  return *static_cast<const uint4*>(address);
}
__host__ __device__ __forceinline__ void store_16_bytes(void* address, uint4 bytes) {
#ifdef __CUDA_ARCH__
  __stwb(static_cast<uint4*>(address), bytes);  // nvcc splits some plain assignments into narrow stores.
#endif
}

template <class Kernel>
__global__ void __launch_bounds__(block_lanes) run_blocks(const __grid_constant__ Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  kernel(Block{blockIdx.x, static_cast<int>(threadIdx.x)}, shared);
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
