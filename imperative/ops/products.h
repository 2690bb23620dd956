#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Fills the contiguous `output` with the matrix products of `a` and `b`, whose leading axes broadcast to its own,
/// plus the optional `bias`. Nothing is checked or recorded.
void multiply_into(const Tensor& output, const Tensor& a, const Tensor& b, const Tensor& bias = {}, bool relu = false,
                   Tensor* packed_b = nullptr);

/// The same into a new tensor.
Tensor multiply(const Tensor& a, const Tensor& b);

}  // namespace paddle_dp
