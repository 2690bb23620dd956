#pragma once

#include <concepts>

#include <paddle_dp/variable.h>

/// @file
/// Sums, extremes and orders along axes. Integers are summed and multiplied as int64.

namespace paddle_dp {

/// One axis, or several in braces. None stands for all.
struct Axes : Shape {
  Axes() = default;
  Axes(std::initializer_list<int64_t> axes) : Shape(axes) {}
  Axes(const Shape& axes) : Shape(axes) {}
  template <std::signed_integral Integer>
  Axes(Integer axis) : Shape({axis}) {}
};

Variable sum(const Variable& x, const Axes& axes = {}, bool keep_axes = false);
Variable mean(const Variable& x, const Axes& axes = {}, bool keep_axes = false);
Variable product(const Variable& x, const Axes& axes = {}, bool keep_axes = false);
/// Tied extremes share the gradient, as in PyTorch's `amax` and `amin`.
Variable max(const Variable& x, const Axes& axes = {}, bool keep_axes = false);
Variable min(const Variable& x, const Axes& axes = {}, bool keep_axes = false);
Tensor argmax(const Variable& x, int axis = -1);
Tensor argmin(const Variable& x, int axis = -1);

struct VarianceOptions {
  /// The sum of squares is divided by the count minus this. PyTorch's `var` takes 1, which is Bessel's correction.
  int64_t correction = 0;
  bool keep_axes = false;
};
/// The mean squared distance from the mean.
Variable variance(const Variable& x, const Axes& axes = {}, const VarianceOptions& options = {});
/// A template, so that a third argument in braces always means the options.
template <std::integral Flag>
Variable variance(const Variable& x, const Axes& axes, Flag keep_axes) {
  return variance(x, axes, VarianceOptions{.keep_axes = keep_axes != 0});
}

Variable log_sum_exp(const Variable& x, int axis = -1, bool keep_axis = false);
/// Undoes a broadcast from `shape`, by summing.
Variable sum_to(const Variable& x, const Shape& shape);
/// The running sums.
Variable cumsum(const Variable& x, int axis);

struct Sorted {
  Variable values;
  Tensor indices;  ///< int64: where each value was on the axis.
};
/// Equal values keep their order, and a NaN is larger than any number.
Sorted sort(const Variable& x, int axis = -1, bool descending = false);
/// The first `count` entries of that order: the largest, or else the smallest.
Sorted topk(const Variable& x, int64_t count, int axis = -1, bool largest = true);

}  // namespace paddle_dp
