#pragma once

#include "runtime/kernels/portable.h"

namespace paddle_dp::cuda {

/// The sums of some values, and of their products with others.
template <class T>
struct SumPair {
  T plain, products;
  PADDLE_DP_PORTABLE SumPair operator+(SumPair other) const { return {plain + other.plain, products + other.products}; }
};

}  // namespace paddle_dp::cuda
