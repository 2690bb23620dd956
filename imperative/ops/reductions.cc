#include "imperative/ops/support.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// The axes of one reduction.
struct ReducedAxes {
  ReducedAxes(std::string_view op, const Shape& shape, const Shape& axes) : kept_shape(shape) {
    for (const int64_t axis : axes) {
      require(axis >= -shape.rank() && axis < shape.rank() && !is_reduced[shape.axis(axis)],
              "{}: {} are not distinct axes of the shape {}", op, axes, shape);
      is_reduced[shape.axis(axis)] = true;
    }
    if (axes.rank() == 0) is_reduced.fill(true);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (is_reduced[axis]) length *= std::exchange(kept_shape[axis], 1);
      if (!is_reduced[axis]) dropped_shape.push_back(shape[axis]);
    }
  }

  Variable finish(const Variable& kept, bool keep_axes) const {
    return keep_axes ? kept : reshape(kept, dropped_shape);
  }

  std::array<bool, Shape::max_rank> is_reduced{};
  Shape kept_shape, dropped_shape;  // With the reduced axes as 1, and without them.
  int64_t length = 1;
};

// Views the input as [outer, length, inner] in its own memory order, so that it is copied only if the reduced axes
// do not lie together there. The result has `axes.kept_shape`.
Tensor reduce(std::string_view op, Reduction kind, const Tensor& x, const ReducedAxes& axes) {
  const bool has_identity = kind == Reduction::sum || kind == Reduction::product;
  require(x && (has_identity || axes.length > 0), "{}: there is nothing to choose from in {}", op, x);
  std::array<int64_t, Shape::max_rank> storage{0, 1, 2, 3, 4, 5, 6, 7};
  const std::span order(storage.data(), x.rank());
  const auto is_reduced = [&](int64_t axis) { return axes.is_reduced[axis]; };
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return x.strides()[a] > x.strides()[b]; });
  const auto first_reduced = std::find_if(order.begin(), order.end(), is_reduced);
  std::stable_partition(first_reduced, order.end(), is_reduced);

  Shape sizes{1, axes.length, 1};
  Shape result_shape;
  Shape inverse(order);
  for (int place = 0; place < x.rank(); ++place) {
    result_shape.push_back(axes.kept_shape[order[place]]);
    inverse[order[place]] = place;
    sizes[order.begin() + place < first_reduced ? 0 : 2] *= result_shape[place];
  }
  const bool gives_position = kind == Reduction::argmax || kind == Reduction::argmin;
  const bool floats = is_floating(x.dtype());
  const Tensor result =
      Tensor::empty(result_shape, floats && !gives_position ? summing_type(x.dtype()) : int64, x.device());
  launch(Reduce{kind, (floats ? x : x.to(int64)).permute(Shape(order)).contiguous().reshape(sizes),
                result.reshape({sizes[0], sizes[2]})});
  return result.permute(inverse);
}

// In the summing type, and with the axes kept.
Variable wide_sum(const Variable& x, const ReducedAxes& axes) {
  return record("sum", reduce("sum", Reduction::sum, x.value(), axes), {x},
                [shape = x.shape(), dtype = x.dtype()](Backward& back) {
                  back.add(0, broadcast_to(cast(back.gradient(), dtype), shape));
                });
}

Variable narrow_like(const Variable& wide, const Variable& x) {
  return is_half(x.dtype()) ? cast(wide, wide_under_autocast(x.dtype())) : wide;
}

Variable extreme(std::string_view op, Reduction kind, const Variable& x, const Shape& axes, bool keep_axes) {
  const ReducedAxes reduced(op, x.shape(), axes);
  const Tensor result = reduce(op, kind, x.value(), reduced).to(x.dtype());
  const Variable kept = record(op, result, {x}, [x = Saved(x), result = Saved(result), axes](Backward& back) {
    const Tensor winners = equal(back.use(x), back.use(result));
    back.add(0, back.gradient() / sum(winners, axes, true) * winners);
  });
  return reduced.finish(kept, keep_axes);
}

Tensor position_of_extreme(std::string_view op, Reduction kind, const Variable& x, int axis) {
  const ReducedAxes reduced(op, x.shape(), {axis});
  return reduce(op, kind, x.value(), reduced).reshape(reduced.dropped_shape);
}

}  // namespace

Variable sum(const Variable& x, const Shape& axes, bool keep_axes) {
  const ReducedAxes reduced("sum", x.shape(), axes);
  return reduced.finish(narrow_like(wide_sum(x, reduced), x), keep_axes);
}

Variable mean(const Variable& x, const Shape& axes, bool keep_axes) {
  const ReducedAxes reduced("mean", x.shape(), axes);
  return reduced.finish(narrow_like(wide_sum(x, reduced) / static_cast<double>(reduced.length), x), keep_axes);
}

Variable variance(const Variable& x, const Shape& axes, bool keep_axes) {
  const Variable wide = widened(x);
  return narrow_like(mean(pow(wide - mean(wide, axes, true), 2), axes, keep_axes), x);
}

Variable max(const Variable& x, const Shape& axes, bool keep_axes) {
  return extreme("max", Reduction::max, x, axes, keep_axes);
}
Variable min(const Variable& x, const Shape& axes, bool keep_axes) {
  return extreme("min", Reduction::min, x, axes, keep_axes);
}
Tensor argmax(const Variable& x, int axis) { return position_of_extreme("argmax", Reduction::argmax, x, axis); }
Tensor argmin(const Variable& x, int axis) { return position_of_extreme("argmin", Reduction::argmin, x, axis); }

Variable product(const Variable& x, const Shape& axes, bool keep_axes) {
  const ReducedAxes reduced("product", x.shape(), axes);
  const auto derivative = [saved = Saved(x), axes](Backward& back) {
    // An element's slope is the product of the others, which is 0 if any other is.
    const Variable input = back.use(saved);
    const Tensor is_zero = equal(input, scalar_like(input, 0));
    const Variable factors = input + is_zero;
    const Tensor no_other_zero = equal(sum(is_zero, axes, true), is_zero);
    back.add(0, back.gradient() * product(factors, axes, true) / factors * no_other_zero);
  };
  const Tensor result = reduce("product", Reduction::product, x.value(), reduced);
  return reduced.finish(narrow_like(record("product", result, {x}, derivative, Derivatives::first_only), x), keep_axes);
}

Variable log_sum_exp(const Variable& x, int axis, bool keep_axis) {
  const ReducedAxes reduced("log_sum_exp", x.shape(), {axis});
  require_alike("log_sum_exp", {x});
  const Tensor rows = x.value().transpose(axis, -1).contiguous().reshape({reduced.kept_shape.numel(), reduced.length});
  const Tensor sums = Tensor::full({rows.size(0)}, -INFINITY, summing_type(x.dtype()), x.device());
  if (reduced.length > 0) launch(LogSumExp{rows, sums});
  const Tensor result = sums.reshape(x.value().transpose(axis, -1).shape().with(-1, 1)).transpose(axis, -1);
  const Variable kept = record("log_sum_exp", result, {x}, [x = Saved(x), result = Saved(result)](Backward& back) {
    back.add(0, back.gradient() * exp(back.use(x) - back.use_result(result)));
  });
  return reduced.finish(narrow_like(kept, x), keep_axis);
}

Variable sum_to(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(broadcast_shapes("sum_to", x.shape(), shape) == x.shape(), "sum_to: {} is no broadcast of the shape {}",
          x.value(), shape);
  const int added = x.rank() - shape.rank();
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.size(axis)) axes.push_back(axis);
  }
  return reshape(sum(x, axes, true), shape);
}

}  // namespace paddle_dp
