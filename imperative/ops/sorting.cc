#include "imperative/ops/row_ops.h"
#include "runtime/kernels/sort.h"

namespace paddle_dp {
namespace {

Sorted first_in_order(std::string_view op, const Variable& x, int64_t count, int axis, bool descending) {
  require(count >= 0 && count <= x.size(axis) && x.size(axis) <= INT32_MAX,
          "{}: cannot take {} entries from axis {} of {}", op, count, axis, x.value());
  if (onnx::Mapping graph{op}) {
    const Sorted sorted = first_in_order(op, x, count, axis, descending);
    const std::vector<onnx::Value> both = graph.add_with_outputs(
        2, "TopK", {graph.cast(x, type_in_onnx(x.dtype())), Shape{count}}, {{"axis", axis}, {"largest", descending}});
    return {graph.gives(sorted.values, x.dtype() == uint8 ? graph.cast(both[0], uint8) : both[0]),
            graph.gives(sorted.indices, both[1])};
  }
  const Variable along_last = transpose(x, axis, -1);
  const Variable elements = reshape(along_last, {x.value().numel()});
  const int64_t rows = along_last.shape().with(-1, 1).numel();
  const Tensor columns = Tensor::empty({rows, count}, int64, x.device());
  if (columns.numel() > 0) {
    const DType dtype = is_floating(x.dtype()) ? summing_type(x.dtype()) : int64;
    launch(SortRows{elements.value().to(dtype).contiguous().reshape({rows, x.size(axis)}), columns, descending});
  }
  const Tensor positions = columns + arange(rows, x.device()).reshape({rows, 1}) * x.size(axis);
  const Shape shape = along_last.shape().with(-1, count);
  return {transpose(reshape(take_distinct_rows(elements, positions.reshape({rows * count})), shape), axis, -1),
          columns.reshape(shape).transpose(axis, -1)};
}

}  // namespace

Sorted sort(const Variable& x, int axis, bool descending) {
  axis = axis_of("sort", x.value(), axis);
  return first_in_order("sort", x, x.size(axis), axis, descending);
}

Sorted topk(const Variable& x, int64_t count, int axis, bool largest) {
  return first_in_order("topk", x, count, axis_of("topk", x.value(), axis), largest);
}

}  // namespace paddle_dp
