#pragma once

#include "runtime/cuda/kernels/packs.h"

namespace paddle_dp::cuda {

/// The part of a `Fold` that sums exp(scale * x) in one pass: the sum is kept relative to the largest x so far.
template <class T>
struct LogSumming {
  struct Value {
    T largest, sum;

    /// The two terms of a `LogSumExp`.
    PADDLE_DP_PORTABLE T shift() const { return largest - largest == 0 && sum == sum ? largest : 0; }
    PADDLE_DP_PORTABLE T log_sum() const { return (largest - shift()) + std::log(sum); }
  };
  T scale = 1;

  PADDLE_DP_PORTABLE Value identity() const { return {static_cast<T>(-INFINITY), 0}; }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    const Value high = a.largest > b.largest ? a : b;
    const Value low = a.largest > b.largest ? b : a;
    return {high.largest, high.sum + low.sum * relative(low.largest, high.largest)};
  }

  /// The value of the first `count` numbers of `x`, or of all if there are no more.
  template <int Width>
  PADDLE_DP_PORTABLE Value of_pack(const Pack<T, Width>& x, int64_t count = Width) const {
    if constexpr (Width == 1) return count > 0 ? Value{x[0], 1} : identity();
    Value value = identity();
    for (int k = 0; k < Width; ++k) value.largest = k < count ? math::max(value.largest, x[k]) : value.largest;
    for (int k = 0; k < Width; ++k) value.sum += k < count ? relative(x[k], value.largest) : 0;
    return value;
  }

  /// Also for two infinities, which cannot be subtracted.
  PADDLE_DP_PORTABLE T relative(T x, T largest) const { return x == largest ? 1 : math::exp((x - largest) * scale); }
};

}  // namespace paddle_dp::cuda
