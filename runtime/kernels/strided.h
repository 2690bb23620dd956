#pragma once

#include <array>
#include <span>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// The fewest axes that walk several tensors of one shape together, innermost first, in the first one's memory order.
struct StridedWalk {
  static constexpr int max_operands = 4;

  /// At least one axis, also for scalars.
  Shape sizes;
  std::array<Shape, max_operands> strides;

  explicit StridedWalk(std::span<const Tensor* const> operands);
};

}  // namespace paddle_dp
