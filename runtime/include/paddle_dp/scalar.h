#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>

#include <paddle_dp/dtype.h>

namespace paddle_dp {

/// A C++ number as the argument of an op. It keeps all the digits of an integer, and that it was written as one.
class Scalar {
 public:
  template <std::integral Integer>
  Scalar(Integer value) : real_(static_cast<double>(value)), is_integer_(true) {
    if (value <= 0 || static_cast<int64_t>(value) > 0) whole_ = static_cast<int64_t>(value);
  }
  template <std::floating_point Real>
  Scalar(Real value) : real_(static_cast<double>(value)), is_integer_(false) {
    if (real_ >= -0x1p63 && real_ < 0x1p63 && static_cast<double>(static_cast<int64_t>(real_)) == real_)
      whole_ = static_cast<int64_t>(real_);
  }

  /// True for 2, and false for 2.0.
  bool is_integer() const { return is_integer_; }
  double real() const { return real_; }
  /// The value, if it is a whole number that an int64 holds.
  std::optional<int64_t> whole() const { return whole_; }
  /// A floating type takes any number, and rounds it. An integer type takes only those that it holds exactly.
  bool fits(DType dtype) const;

 private:
  double real_;
  std::optional<int64_t> whole_;
  bool is_integer_;
};

std::string to_string(Scalar number);

}  // namespace paddle_dp
