#pragma once

#include <paddle_dp/collectives.h>

// In a flat buffer, each tensor and each rank's slice starts on a boundary that vector loads and cuBLAS like.
namespace paddle_dp {

inline constexpr int64_t flat_alignment = 64;

inline int64_t aligned_length(int64_t elements) {
  return (elements + flat_alignment - 1) / flat_alignment * flat_alignment;
}

/// They may add up to more than `length`, because NCCL's reduce-scatter and all-gather take only slices of one length.
inline Lengths equal_aligned_slices(int64_t length, int ranks) {
  Lengths slices(ranks, aligned_length((length + ranks - 1) / ranks));
  return slices;
}

}  // namespace paddle_dp
