#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

namespace cub {

struct DeviceSelect {
  static cudaError_t UniqueByKey(void* room, size_t& room_bytes, const uint64_t* keys, const int64_t* values,
                                 uint64_t* kept_keys, int64_t* kept_values, int64_t* kept, int count,
                                 cudaStream_t stream);
};

}  // namespace cub
