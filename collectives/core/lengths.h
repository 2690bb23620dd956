#pragma once

#include <cstdint>
#include <numeric>
#include <span>

namespace paddle_dp {

inline int64_t total_of(std::span<const int64_t> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
}

}  // namespace paddle_dp
