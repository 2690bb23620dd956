#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include <paddle_dp/variable.h>

/// @file
/// The argument of an op that takes numbers as well as tensors.

namespace paddle_dp {

/// A variable, a tensor or a number.
class Operand {
 public:
  Operand(Variable variable) : variable_(std::move(variable)) {}
  Operand(const Tensor& tensor) : variable_(tensor) {}
  template <std::convertible_to<Scalar> Number>
  Operand(Number number) : number_(number) {}
  template <class Enum>
  requires(std::is_enum_v<Enum>&& std::convertible_to<Enum, int64_t>) Operand(Enum number)
      : number_(static_cast<int64_t>(number)) {}

  /// Holds nothing if the operand is a number.
  const Variable& variable() const { return variable_; }
  const std::optional<Scalar>& number() const { return number_; }

 private:
  Variable variable_;
  std::optional<Scalar> number_;
};

}  // namespace paddle_dp
