#pragma once

#include <algorithm>
#include <bit>

#include "runtime/kernels/portable.h"

namespace paddle_dp::cuda {

/// A size that a kernel divides by. A card has no instruction for that, and takes about a hundred for 64 bits. The host
/// prepares a reciprocal, after which a quotient is one multiplication and a shift (Granlund and Montgomery, 1994).
/// Quotients are exact for dividends that are not negative. In all else it is a plain integer.
class Divisor {
 public:
  Divisor() = default;
  /// `value` may be 0 if nothing is divided by it.
  Divisor(int64_t value) : value_(value) {
    const auto positive = static_cast<uint64_t>(std::max<int64_t>(value, 1));
    shift_ = static_cast<int>(std::bit_width(positive - 1));
    reciprocal_ = static_cast<uint64_t>((__uint128_t{(uint64_t{1} << shift_) - positive} << 64U) / positive) + 1;
  }

  PADDLE_DP_PORTABLE operator int64_t() const { return value_; }

  friend PADDLE_DP_PORTABLE int64_t operator/(int64_t dividend, const Divisor& divisor) {
    const auto bits = static_cast<uint64_t>(dividend);
    const auto high = static_cast<uint64_t>(__uint128_t{bits} * divisor.reciprocal_ >> 64U);
    return static_cast<int64_t>((high + bits) >> divisor.shift_);
  }
  friend PADDLE_DP_PORTABLE int64_t operator%(int64_t dividend, const Divisor& divisor) {
    return dividend - dividend / divisor * divisor.value_;
  }

 private:
  int64_t value_ = 1;
  uint64_t reciprocal_ = 1;  // In fixed point, without its leading 1.
  int shift_ = 0;
};

}  // namespace paddle_dp::cuda
