#pragma once

#include <vector>

#include <paddle_dp/ops/reductions.h>

/// @file
/// Ops that rearrange elements. The results are views where `Tensor`'s are.

namespace paddle_dp {

Variable reshape(const Variable& x, const Shape& shape);
/// Joins the axes from `first_axis` on into one.
Variable flatten(const Variable& x, int first_axis = 1);
Variable unsqueeze(const Variable& x, int axis);
Variable squeeze(const Variable& x, int axis);
Variable permute(const Variable& x, const Shape& order);
Variable transpose(const Variable& x, int first_axis, int second_axis);
Variable broadcast_to(const Variable& x, const Shape& shape);
/// `length` entries of `axis`, `step` apart. A negative `start` counts from the end.
Variable slice(const Variable& x, int axis, int64_t start, int64_t length, int64_t step = 1);
std::vector<Variable> split(const Variable& x, int axis, const std::vector<int64_t>& lengths);
Variable concat(const std::vector<Variable>& parts, int axis);
Variable stack(const std::vector<Variable>& parts, int axis);
template <std::same_as<Tensor> Part>
Tensor concat(const std::vector<Part>& parts, int axis) {
  return concat(std::vector<Variable>(parts.begin(), parts.end()), axis).value();
}
template <std::same_as<Tensor> Part>
Tensor stack(const std::vector<Part>& parts, int axis) {
  return stack(std::vector<Variable>(parts.begin(), parts.end()), axis).value();
}

/// Reverses the order along the axes.
Variable flip(const Variable& x, const Axes& axes);
/// Lays `counts[i]` copies side by side along each axis. Further counts in front add axes.
Variable repeat(const Variable& x, const Shape& counts);
/// Repeats each entry of `axis` where it stands: a, b becomes a, a, b, b.
Variable repeat_interleave(const Variable& x, int64_t count, int axis);

enum class PadMode { constant, reflect, replicate, circular };
struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;
};
/// `widths` holds pairs (before, after), from the last axis backwards, as in PyTorch. A negative width crops.
Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

/// Zeroes what is above, or below, a diagonal of the last two axes. The main diagonal is 0, and 1 is above it.
Variable tril(const Variable& x, int64_t diagonal = 0);
Variable triu(const Variable& x, int64_t diagonal = 0);
/// Of a tensor they give a tensor, which can be a mask.
inline Tensor tril(const Tensor& x, int64_t diagonal = 0) { return tril(Variable(x), diagonal).value(); }
inline Tensor triu(const Tensor& x, int64_t diagonal = 0) { return triu(Variable(x), diagonal).value(); }

}  // namespace paddle_dp
