#pragma once

#include <cstdint>
#include <type_traits>

namespace paddle_dp {

/// Calls `body(first, width)` for blocks that cover [0, channels), with `width` a compile-time 16 or 1. A block's loops
/// then become a few vector instructions with no set-up, and its running values stay in registers.
template <class Body>
__attribute__((always_inline)) inline void for_channel_blocks(int64_t channels, const Body& body) {
  constexpr std::integral_constant<int64_t, 16> wide;
  int64_t first = 0;
  for (; first + wide <= channels; first += wide) body(first, wide);
  for (; first < channels; ++first) body(first, std::integral_constant<int64_t, 1>{});
}

/// Calls `body(lane)` for each channel of a block; the calls must be independent. GCC would unroll the loop before it
/// vectorises it, but for the pragmas.
template <int64_t Width, class Body>
__attribute__((always_inline)) inline void for_lanes(std::integral_constant<int64_t, Width> /*width*/,
                                                     const Body& body) {
#pragma GCC ivdep
#pragma GCC unroll 1
  for (int64_t lane = 0; lane < Width; ++lane) body(lane);
}

}  // namespace paddle_dp
