#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

namespace cub {

struct DeviceRadixSort {
  static cudaError_t SortPairs(void* room, size_t& room_bytes, const uint64_t* keys, uint64_t* sorted_keys,
                               const int64_t* values, int64_t* sorted_values, int count, int begin_bit, int end_bit,
                               cudaStream_t stream);
};

}  // namespace cub
