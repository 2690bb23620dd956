#pragma once

#include <paddle_dp/ops/operand.h>

/// @file
/// Comparing elements, and choosing between them.

namespace paddle_dp {

/// @name These give uint8 masks of 0 and 1
/// @{
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
/// @}

/// Any value of `condition` other than 0 is true.
Variable where(const Variable& condition, const Operand& if_true, const Operand& if_false);
/// Equal operands share the gradient. A NaN wins.
Variable maximum(const Operand& a, const Operand& b);
Variable minimum(const Operand& a, const Operand& b);
/// A bound may be infinite. Integers stay integers between whole numbers.
Variable clamp(const Variable& x, const Operand& low, const Operand& high);

}  // namespace paddle_dp
