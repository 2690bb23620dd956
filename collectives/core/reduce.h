#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <paddle_dp/collectives.h>

namespace paddle_dp {

constexpr bool is_bitwise(ReduceOp op) { return op >= ReduceOp::bitwise_and; }

/// Bools, and the operands of a bitwise op, are uint8 here.
struct Reduction {
  DType dtype = float32;
  ReduceOp op = ReduceOp::sum;  ///< A mean is a sum here, and has a `divisor`.
  float divisor = 1;
  /// Lets a back end add 16-bit values in 16 bits, if they would otherwise have to travel as float32.
  bool may_round_partial_sums = false;
};

/// Combines `bytes` of each source, element by element. `output` may be one of the sources.
///
/// The order of every sum on the host is decided here. It is the binary tree that pairs neighbours and carries an odd
/// one up: ((0 + 1) + (2 + 3)) + 4. It depends on nothing but the number of sources, and an aligned run of 2^k sources
/// may be replaced by its own sum. 16-bit values are combined and divided in float32, and rounded once.
void reduce_in_order(Reduction reduction, std::span<const std::byte* const> sources, std::byte* output, int64_t bytes);

}  // namespace paddle_dp
