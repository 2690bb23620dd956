// Ops that fill a larger or mirrored tensor from their input.
#include "imperative/ops/support.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {
namespace {

// `x` as [outer, 1, inner], cut before `axis`, with `count` copies on the middle axis, in the given `shape`.
Variable copies_at(const Variable& x, int axis, int64_t count, const Shape& shape) {
  const Shape cut{count_in_axes(x.shape(), 0, axis), 1, count_in_axes(x.shape(), axis, x.rank())};
  return reshape(broadcast_to(reshape(x, cut), cut.with(1, count)), shape);
}

// `before` holds the width in front on each axis.
Variable pad_with_constant(const Variable& x, const Shape& before, const Shape& shape, Scalar value) {
  require(value.fits(x.dtype()), "pad: {} cannot hold the number {}", x.value(), value);
  if (onnx::Mapping graph{"pad"}) {
    std::vector<int64_t> widths(before.begin(), before.end());
    for (int axis = 0; axis < x.rank(); ++axis) widths.push_back(shape[axis] - x.size(axis) - before[axis]);
    return graph.gives(pad_with_constant(x, before, shape, value),
                       graph.add("Pad", {x, Tensor::from(widths), scalar_like(x, value)}));
  }
  const auto inner_part = [before, inner = x.shape()](Variable whole) {
    for (int axis = 0; axis < inner.rank(); ++axis) {
      if (inner[axis] != whole.size(axis)) whole = slice(whole, axis, before[axis], inner[axis]);
    }
    return whole;
  };
  const Tensor result = Tensor::full(shape, value, x.dtype(), x.device());
  inner_part(result).value().copy_from(x.value());
  return record("pad", result, {x}, [inner_part](Backward& back) { back.add(0, inner_part(back.gradient())); });
}

// The entries that the positions `at` show, which may lie up to one length outside the axis.
Variable sources_of_padding(const Tensor& at, int64_t length, PadMode mode) {
  if (mode == PadMode::replicate) return minimum(maximum(at, 0), length - 1);
  if (mode == PadMode::circular) return where(less(at, 0), at + length, where(less(at, length), at, at - length));
  return where(less(at, length), abs(at), 2 * (length - 1) - at);
}

Variable pad_from_itself(const Variable& x, int axis, int64_t before, int64_t after, PadMode mode) {
  const int64_t length = x.size(axis);
  const int64_t widest = mode == PadMode::reflect ? length - 1 : length;
  require(length > 0 && (mode == PadMode::replicate || std::max(before, after) <= widest),
          "pad: axis {} of {} is too short for the widths {} and {}", axis, x.value(), before, after);
  return index_select(x, axis, sources_of_padding(arange(before + length + after) - before, length, mode).value());
}

// Each element's column minus its row.
Tensor diagonals_of(std::string_view op, const Variable& x) {
  require(x.rank() >= 2, "{}: needs at least two axes, not {}", op, x.value());
  return arange(x.size(-1), x.device()) - arange(x.size(-2), x.device()).reshape({x.size(-2), 1});
}

}  // namespace

Variable flip(const Variable& x, const Axes& axes) {
  Variable result = unchanged(x);
  for (int i = 0; i < (axes.rank() > 0 ? axes.rank() : x.rank()); ++i) {
    const int axis = axes.rank() > 0 ? axis_of("flip", x.value(), axes[i]) : i;
    result = index_select(result, axis, x.size(axis) - 1 - arange(x.size(axis), x.device()));
  }
  return result;
}

Variable repeat(const Variable& x, const Shape& counts) {
  require(counts.rank() >= x.rank() && std::ranges::all_of(counts, [](int64_t count) { return count >= 0; }),
          "repeat: needs a count of 0 or more for each axis of {}, not {}", x.value(), counts);
  Variable result = unchanged(x);
  while (result.rank() < counts.rank()) result = unsqueeze(result, 0);
  for (int axis = counts.rank() - 1; axis >= 0; --axis) {
    if (counts[axis] != 1)
      result = copies_at(result, axis, counts[axis], result.shape().with(axis, result.size(axis) * counts[axis]));
  }
  if (place_of(result.value()) != place_of(x.value())) return result;
  return record("repeat", result.value().clone(), {result}, [](Backward& back) { back.add(0, back.gradient()); });
}

Variable repeat_interleave(const Variable& x, int64_t count, int axis) {
  axis = axis_of("repeat_interleave", x.value(), axis);
  require(count >= 0, "repeat_interleave: the entries of {} cannot stand {} times", x.value(), count);
  return copies_at(x, axis + 1, count, x.shape().with(axis, x.size(axis) * count));
}

Variable pad(const Variable& x, const std::vector<int64_t>& widths, const PadOptions& options) {
  require(widths.size() % 2 == 0 && std::ssize(widths) / 2 <= x.rank(),
          "pad: needs a pair of widths for each of the last axes of {}, not {} widths", x.value(), widths.size());
  Variable result = unchanged(x);
  Shape shape = x.shape();
  Shape in_front;
  while (in_front.rank() < x.rank()) in_front.push_back(0);
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const int axis = x.rank() - 1 - static_cast<int>(pair);
    const int64_t before = widths[2 * pair];
    const int64_t after = widths[2 * pair + 1];
    const int64_t kept = x.size(axis) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    require(kept >= 0, "pad: axis {} of {} is too short for the widths {} and {}", axis, x.value(), before, after);
    shape[axis] += before + after;
    in_front[axis] = std::max<int64_t>(before, 0);
    // As in PyTorch, a mirror also shows the entries that are cropped at the other end.
    if (options.mode == PadMode::reflect && kept < shape[axis]) {
      result = pad_from_itself(result, axis, before, after, options.mode);
      continue;
    }
    if (kept < x.size(axis)) result = slice(result, axis, std::max<int64_t>(-before, 0), kept);
    if (options.mode != PadMode::constant && kept < shape[axis])
      result = pad_from_itself(result, axis, in_front[axis], std::max<int64_t>(after, 0), options.mode);
  }
  return options.mode == PadMode::constant ? pad_with_constant(result, in_front, shape, options.value) : result;
}

Variable tril(const Variable& x, int64_t diagonal) {
  return where(less_equal(diagonals_of("tril", x), diagonal), x, 0);
}
Variable triu(const Variable& x, int64_t diagonal) {
  return where(greater_equal(diagonals_of("triu", x), diagonal), x, 0);
}

}  // namespace paddle_dp
