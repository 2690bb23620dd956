#include "imperative/ops/support.h"
#include "runtime/kernels/reduce.h"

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
      is_reduced[axis] ? numbers.push_back(axis) : dropped_shape.push_back(shape[axis]);
    }
  }

  Variable finish(const Variable& kept, bool keep_axes) const {
    return keep_axes ? kept : reshape(kept, dropped_shape);
  }

  // `type` is one of ONNX's reductions, which computes in the type of `result`.
  Tensor add_to(onnx::Mapping& graph, std::string_view type, const Variable& x, const Variable& result,
                bool keep_axes) const {
    const DType dtype = type_in_onnx(result.dtype());
    onnx::Value value = graph.cast(x, dtype);
    if (x.rank() > 0 && type == "ReduceSum") value = graph.add(type, {value, numbers}, {{"keepdims", keep_axes}});
    if (x.rank() > 0 && type != "ReduceSum")
      value = graph.add(type, {value}, {{"axes", numbers}, {"keepdims", keep_axes}});
    return graph.gives(result, dtype == result.dtype() ? value : graph.cast(value, result.dtype()));
  }

  std::array<bool, Shape::max_rank> is_reduced{};
  Shape numbers;                    // Of the reduced axes.
  Shape kept_shape, dropped_shape;  // With the reduced axes as 1, and without them.
  int64_t length = 1;
};

// Views the input as [outer, length, inner] in its own memory order, so that it is copied only if the reduced axes
// do not lie together there. The result has `axes.kept_shape`.
Tensor reduce(std::string_view op, Reduction kind, const Tensor& x, const ReducedAxes& axes) {
  require(x && (kind == Reduction::sum || axes.length > 0), "{}: there is nothing to choose from in {}", op, x);
  Shape axes_in_memory = memory_order(x);
  const std::span order(&axes_in_memory[0], x.rank());
  const auto is_reduced = [&](int64_t axis) { return axes.is_reduced[axis]; };
  const auto first_reduced = std::find_if(order.begin(), order.end(), is_reduced);
  std::stable_partition(first_reduced, order.end(), is_reduced);

  Shape sizes{1, axes.length, 1};
  Shape result_shape;
  for (int place = 0; place < x.rank(); ++place) {
    result_shape.push_back(axes.kept_shape[order[place]]);
    sizes[order.begin() + place < first_reduced ? 0 : 2] *= result_shape[place];
  }
  const bool gives_position = kind == Reduction::argmax || kind == Reduction::argmin;
  const bool floats = is_floating(x.dtype());
  const Tensor result =
      Tensor::empty(result_shape, floats && !gives_position ? summing_type(x.dtype()) : int64, x.device());
  launch(Reduce{kind, (floats ? x : x.to(int64)).permute(Shape(order)).contiguous().reshape(sizes),
                result.reshape({sizes[0], sizes[2]})});
  return result.permute(inverse_order(Shape(order)));
}

// In the summing type, and with the axes kept.
Variable wide_sum(const Variable& x, const ReducedAxes& axes) {
  if (onnx::Mapping graph{"sum"}) return axes.add_to(graph, "ReduceSum", x, wide_sum(x, axes), true);
  return record("sum", reduce("sum", Reduction::sum, x.value(), axes), {x},
                [shape = x.shape(), dtype = x.dtype()](Backward& back) {
                  back.add(0, broadcast_to(cast(back.gradient(), dtype), shape));
                });
}

Variable extreme(std::string_view op, Reduction kind, const Variable& x, const Shape& axes, bool keep_axes) {
  const ReducedAxes reduced(op, x.shape(), axes);
  if (onnx::Mapping graph{op})
    return reduced.add_to(graph, kind == Reduction::max ? "ReduceMax" : "ReduceMin", x,
                          extreme(op, kind, x, axes, keep_axes), keep_axes);
  const Tensor result = reduce(op, kind, x.value(), reduced).to(x.dtype());
  const Variable kept = record(op, result, {x}, [x = Saved(x), result = Saved(result), axes](Backward& back) {
    const Tensor best = back.use(result).value();
    const Tensor winners = equal(back.use(x), best);
    // Nothing equals a NaN. Zeros would hide it from a check of the gradients, so all get NaN.
    back.add(0, where(winners, back.gradient() / sum(winners, axes, true), where(equal(best, best), 0, best)));
  });
  return reduced.finish(kept, keep_axes);
}

Tensor position_of_extreme(std::string_view op, Reduction kind, const Variable& x, int axis) {
  if (onnx::Mapping graph{op}) {
    const onnx::Value position = graph.add(kind == Reduction::argmax ? "ArgMax" : "ArgMin",
                                           {graph.cast(x, type_in_onnx(x.dtype()))}, {{"axis", axis}, {"keepdims", 0}});
    return graph.gives(position_of_extreme(op, kind, x, axis), position);
  }
  const ReducedAxes reduced(op, x.shape(), {axis});
  return reduce(op, kind, x.value(), reduced).reshape(reduced.dropped_shape);
}

Variable running_sums(const Variable& x, int axis, bool from_end) {
  if (onnx::Mapping graph{"cumsum"})
    return graph.gives(running_sums(x, axis, from_end),
                       graph.add("CumSum", {x, Tensor::full({}, axis, int64)}, {{"reverse", from_end}}));
  const Shape sizes{count_in_axes(x.shape(), 0, axis), x.size(axis), count_in_axes(x.shape(), axis + 1, x.rank())};
  const Tensor sums = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (sums.numel() > 0) launch(CumulativeSum{x.value().contiguous().reshape(sizes), sums.reshape(sizes), from_end});
  return record("cumsum", sums, {x},
                [=](Backward& back) { back.add(0, running_sums(back.gradient(), axis, !from_end)); });
}

}  // namespace

Variable sum(const Variable& x, const Axes& axes, bool keep_axes) {
  const ReducedAxes reduced("sum", x.shape(), axes);
  return reduced.finish(narrow_like(wide_sum(x, reduced), x), keep_axes);
}

Variable mean(const Variable& x, const Axes& axes, bool keep_axes) {
  const ReducedAxes reduced("mean", x.shape(), axes);
  if (onnx::Mapping graph{"mean"}) return reduced.add_to(graph, "ReduceMean", x, mean(x, axes, keep_axes), keep_axes);
  // The sum of integers may be more than an int64 holds.
  const Variable total = wide_sum(is_floating(x.dtype()) ? x : cast(x, float64), reduced);
  const Variable kept = cast(total / static_cast<double>(reduced.length), summing_type(x.dtype()));
  return reduced.finish(narrow_like(kept, x), keep_axes);
}

Variable variance(const Variable& x, const Axes& axes, const VarianceOptions& options) {
  const ReducedAxes reduced("variance", x.shape(), axes);
  const auto centred = [&](const Variable& values) { return values - wide_sum(values, reduced) / reduced.length; };
  // The second centring removes the rounding error of the first mean, which may be larger than the deviation.
  const Variable gaps = centred(centred(is_floating(x.dtype()) ? widened(x) : cast(x, float64)));
  const Variable kept = wide_sum(gaps * gaps, reduced) / std::max<int64_t>(reduced.length - options.correction, 0);
  return reduced.finish(narrow_like(cast(kept, summing_type(x.dtype())), x), options.keep_axes);
}

Variable max(const Variable& x, const Axes& axes, bool keep_axes) {
  return extreme("max", Reduction::max, x, axes, keep_axes);
}
Variable min(const Variable& x, const Axes& axes, bool keep_axes) {
  return extreme("min", Reduction::min, x, axes, keep_axes);
}
Tensor argmax(const Variable& x, int axis) { return position_of_extreme("argmax", Reduction::argmax, x, axis); }
Tensor argmin(const Variable& x, int axis) { return position_of_extreme("argmin", Reduction::argmin, x, axis); }

// Halves are multiplied until one factor is left. No derivative then divides, so zeros need no care.
Variable product(const Variable& x, const Axes& axes, bool keep_axes) {
  const ReducedAxes reduced("product", x.shape(), axes);
  if (onnx::Mapping graph{"product"})
    return reduced.add_to(graph, "ReduceProd", x, product(x, axes, keep_axes), keep_axes);
  Shape reduced_first;
  for (int axis = 0; axis < x.rank(); ++axis) reduced_first.insert(reduced.is_reduced[axis] ? 0 : axis, axis);
  const Variable wide = cast(x, is_floating(x.dtype()) ? float64 : int64);
  Variable factors = reshape(permute(wide, reduced_first), {reduced.length, reduced.kept_shape.numel()});
  if (reduced.length == 0) factors = sum(factors, 0, true) + 1;
  while (factors.size(0) > 1) {
    const int64_t half = factors.size(0) / 2;
    const Variable pairs = slice(factors, 0, 0, half) * slice(factors, 0, half, half);
    factors = factors.size(0) % 2 == 0 ? pairs : concat({pairs, slice(factors, 0, -1, 1)}, 0);
  }
  if (is_floating(x.dtype())) factors = cast(factors, wide_under_autocast(x.dtype()));
  return reduced.finish(reshape(factors, reduced.kept_shape), keep_axes);
}

Variable cumsum(const Variable& x, int axis) {
  const DType dtype = is_floating(x.dtype()) ? wide_under_autocast(x.dtype()) : int64;
  return running_sums(cast(x, dtype), axis_of("cumsum", x.value(), axis), false);
}

Variable sum_to(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return unchanged(x);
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
