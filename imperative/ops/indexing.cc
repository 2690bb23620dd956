#include <numeric>

#include "imperative/ops/row_ops.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// `index` as int64 on the device of `x`. Looking it up among the `count` valid ones checks it, also on a card.
Tensor checked_index(std::string_view op, const Tensor& x, const Tensor& index, int64_t count) {
  return take_rows(op, x, arange(count, x.device()), index).value();
}

// The row-major positions in `x` that `gather` reads, as a vector.
Tensor flat_positions(std::string_view op, const Tensor& x, int axis, const Tensor& index) {
  axis = axis_of(op, x, axis);
  Tensor positions = Tensor::zeros({}, int64, x.device());
  for (int i = 0; i < x.rank(); ++i) {
    require(index.rank() == x.rank() && (i == axis || index.size(i) <= x.size(i)),
            "{}: the index {} does not fit {} on axis {}", op, index, x, axis);
    Shape along_axis{index.size(i)};
    while (along_axis.rank() < x.rank() - i) along_axis.push_back(1);
    positions = positions * x.size(i) + (i == axis ? checked_index(op, x, index, x.size(i))
                                                   : arange(index.size(i), x.device()).reshape(along_axis));
  }
  return positions.reshape({index.numel()});
}

Variable as_vector(const Variable& x) { return reshape(x, {x.value().numel()}); }

// One value in the type of `x` for each element of `index`.
Variable values_to_scatter(std::string_view op, const Variable& x, const Tensor& index, const Operand& given) {
  Variable values = as_variable(op, given, x.dtype(), x.device());
  if (given.number()) return as_vector(broadcast_to(values, index.shape()));
  require(values.rank() == index.rank() && std::ranges::equal(values.shape(), index.shape(), std::greater_equal{}),
          "{}: the values {} do not fit the index {}", op, values.value(), index);
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (values.size(axis) > index.size(axis) || onnx::is_exporting()) values = slice(values, axis, 0, index.size(axis));
  }
  return as_vector(cast(values, x.dtype()));
}

// What a scatter gives, as ONNX's, with the `reduction` "add" or "none".
Variable export_scatter(const Variable& x, int axis, const Tensor& index, const Operand& given, const char* reduction) {
  const Variable values = reshape(values_to_scatter("scatter", x, index, given), index.shape());
  onnx::Mapping graph("scatter");
  const Variable result = std::string_view(reduction) == "add" ? scatter_add(x, axis, index, values)
                                                               : scatter(x, axis, index, values, {Repeats::last});
  return graph.gives(result, graph.add("ScatterElements", {x, graph.cast(index, int64), values},
                                       {{"axis", axis}, {"reduction", reduction}}));
}

}  // namespace

Tensor arange(int64_t count, Device device) {
  require(count >= 0, "arange: cannot count to {}", count);
  const Tensor numbers = Tensor::empty({count}, int64);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, 0);
  return numbers.to(device);
}

Tensor one_hot(const Tensor& labels, int64_t classes) {
  require(classes > 0, "one_hot: needs at least one class, not {}, for {}", classes, labels);
  const Tensor checked = checked_index("one_hot", labels, labels, classes);
  return equal(unsqueeze(checked, -1), arange(classes, labels.device())).to(int64);
}

Variable index_select(const Variable& x, int axis, const Tensor& index) {
  axis = axis_of("index_select", x.value(), axis);
  require(index.rank() == 1, "index_select: needs a vector of indices, not {}, for {}", index, x.value());
  if (onnx::Mapping graph{"index_select"})
    return graph.gives(index_select(x, axis, index),
                       graph.add("Gather", {x, graph.cast(index, int64)}, {{"axis", axis}}));
  if (axis == 0) return take_rows("index_select", x.value(), x, index);
  // The other axes keep their order in memory, so that the copy into a table has long runs.
  Shape order{axis};
  for (const int64_t other : memory_order(x.value())) {
    if (other != axis) order.push_back(other);
  }
  return permute(take_rows("index_select", x.value(), permute(x, order), index), inverse_order(order));
}

Variable masked_select(const Variable& x, const Tensor& mask) {
  if (const onnx::Mapping graph{"masked_select"}; graph.depends_on_inputs(mask))
    graph.refuse("gives a size that depends on the inputs' values, which later ops would freeze. Use where");
  const Shape shape = broadcast_shapes("masked_select", x.shape(), mask.shape());
  const Variable chosen = as_vector(not_equal(mask.to(x.device()), 0).broadcast_to(shape));
  const Tensor positions = Tensor::empty({static_cast<int64_t>(sum(chosen).item())}, int64, x.device());
  if (positions.numel() > 0) launch(GroupOfPosition{(cumsum(chosen, 0) - chosen).value(), positions});
  return take_distinct_rows(as_vector(broadcast_to(x, shape)), positions);
}

Variable gather(const Variable& x, int axis, const Tensor& index) {
  if (onnx::Mapping graph{"gather"})
    return graph.gives(gather(x, axis, index),
                       graph.add("GatherElements", {x, graph.cast(index, int64)}, {{"axis", axis}}));
  const Tensor positions = flat_positions("gather", x.value(), axis, index);
  return reshape(take_rows("gather", x.value(), as_vector(x), positions), index.shape());
}

Variable scatter_add(const Variable& x, int axis, const Tensor& index, const Operand& values) {
  if (onnx::is_exporting()) return export_scatter(x, axis, index, values, "add");
  const Tensor positions = flat_positions("scatter_add", x.value(), axis, index);
  return x + reshape(sum_into_rows(values_to_scatter("scatter_add", x, index, values), positions, x.value().numel()),
                     x.shape());
}

Variable scatter(const Variable& x, int axis, const Tensor& index, const Operand& values,
                 const ScatterOptions& options) {
  if (onnx::is_exporting()) {
    if (options.repeats == Repeats::last) return export_scatter(x, axis, index, values, "none");
    return scatter_add(export_scatter(x, axis, index, 0, "none"), axis, index, values);
  }
  const Tensor positions = flat_positions("scatter", x.value(), axis, index);
  const Variable all = values_to_scatter("scatter", x, index, values);
  const int64_t count = x.value().numel();
  const RowGroups groups = group_equal_rows(positions, count);
  const Tensor& places = groups.distinct;
  const auto last_of_each = [&] {
    const Tensor lasts = take_distinct_rows(groups.order, groups.offsets.slice(0, 1, places.numel()) - 1).value();
    return put_distinct_rows(take_distinct_rows(all, lasts), places, count);
  };
  const Variable written = options.repeats == Repeats::sum ? sum_into_rows(all, positions, count) : last_of_each();
  const Tensor is_written = put_distinct_rows(Tensor::ones(places.shape(), uint8, x.device()), places, count).value();
  return where(is_written.reshape(x.shape()), reshape(written, x.shape()), x);
}

}  // namespace paddle_dp
