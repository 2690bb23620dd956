#pragma once

#include <paddle_dp/ops/operand.h>

/// @file
/// The operators, and functions of each element.
/// Types promote as in PyTorch: `ids + 1` keeps an integer type, and `ids * 0.5` and `ids / 2` are float32. A uint8
/// tensor with an integer gives int64, as PyTorch's bool does. A number that an int32 tensor's type cannot hold is an
/// error.

namespace paddle_dp {

Variable operator+(const Operand& a, const Operand& b);
Variable operator-(const Operand& a, const Operand& b);
Variable operator*(const Operand& a, const Operand& b);
Variable operator/(const Operand& a, const Operand& b);
inline Variable operator-(const Variable& a) { return a * -1; }

/// Two tensors, or a tensor and a number.
template <class A, class B>
concept WithoutVariables = (std::same_as<A, Tensor> && (std::same_as<B, Tensor> || std::convertible_to<B, Scalar>)) ||
                           (std::convertible_to<A, Scalar> && std::same_as<B, Tensor>);

/// @name Without a variable among the operands, the result is a tensor
/// @{
template <class A, class B>
requires WithoutVariables<A, B> Tensor operator+(const A& a, const B& b) { return (Operand(a) + Operand(b)).value(); }
template <class A, class B>
requires WithoutVariables<A, B> Tensor operator-(const A& a, const B& b) { return (Operand(a) - Operand(b)).value(); }
template <class A, class B>
requires WithoutVariables<A, B> Tensor operator*(const A& a, const B& b) { return (Operand(a) * Operand(b)).value(); }
template <class A, class B>
requires WithoutVariables<A, B> Tensor operator/(const A& a, const B& b) { return (Operand(a) / Operand(b)).value(); }
inline Tensor operator-(const Tensor& a) { return a * -1; }
/// @}

/// @name Compound assignment
/// For an ordinary variable, `x += y` is `x = x + y`: it is recorded, and other handles keep the old value.
/// A tensor, a parameter, a buffer, and a `const` or temporary variable such as `x[0]` are written in place. That
/// cannot be recorded, so outside `NoGrad` it is an error if either side needs a gradient.
/// @{
Variable& operator+=(Variable& x, const Operand& y);
Variable& operator-=(Variable& x, const Operand& y);
Variable& operator*=(Variable& x, const Operand& y);
Variable& operator/=(Variable& x, const Operand& y);
void operator+=(const Variable& x, const Operand& y);
void operator-=(const Variable& x, const Operand& y);
void operator*=(const Variable& x, const Operand& y);
void operator/=(const Variable& x, const Operand& y);
/// @}

/// @name These keep integers as they are
/// @{
Variable abs(const Variable& x);
Variable sign(const Variable& x);
Variable floor(const Variable& x);
/// Halves go to the even neighbour.
Variable round(const Variable& x);
/// Integers stay integers if the exponent is one, and is not negative.
Variable pow(const Variable& x, Scalar exponent);
/// @}

/// @name These give float32 for integers
/// @{
Variable exp(const Variable& x);
Variable expm1(const Variable& x);
Variable log(const Variable& x);
Variable log1p(const Variable& x);
Variable sqrt(const Variable& x);
Variable rsqrt(const Variable& x);
Variable sin(const Variable& x);
Variable cos(const Variable& x);
Variable erf(const Variable& x);
/// @}

Variable cast(const Variable& x, DType dtype);
/// `value` with the type and device of `model`, and no axes.
Tensor scalar_like(const Variable& model, Scalar value);

}  // namespace paddle_dp
