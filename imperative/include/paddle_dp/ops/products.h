#pragma once

#include <string_view>
#include <vector>

#include <paddle_dp/ops/activations.h>

/// @file
/// Matrix products.

namespace paddle_dp {

/// The matrix product over the last two axes; the others broadcast. A vector counts as one row or one column.
Variable matmul(const Variable& a, const Variable& b);

/// x times the transpose of `weight`[out, in], plus the optional `bias`[out].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);

/// Einstein summation, such as `einsum("bij,bjk->bik", {a, b})`, with NumPy's rules for "...", repeated letters and a
/// missing "->". The operands are multiplied from left to right.
Variable einsum(std::string_view equation, const std::vector<Variable>& operands);

}  // namespace paddle_dp
