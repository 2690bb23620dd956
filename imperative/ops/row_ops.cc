#include "imperative/ops/row_ops.h"

#include "runtime/core/row_groups.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {

Variable take_rows(std::string_view op, const Tensor& indexed, const Variable& table, const Tensor& ids) {
  if (onnx::Mapping graph{op})
    return graph.gives(take_rows(op, indexed, table, ids), graph.add("Gather", {table, graph.cast(ids, int64)}));
  const Tensor rows = own_row_numbers(op, ids, table);
  const Tensor values = Tensor::empty(table.shape().with(0, rows.numel()), table.dtype(), table.device());
  launch_for(op, indexed, GatherRows{as_table(table.value()), rows, as_table(values)});
  Shape shape = ids.shape();
  for (int axis = 1; axis < table.rank(); ++axis) shape.push_back(table.size(axis));
  return record(op, values.reshape(shape), {table}, [rows, whole = table.shape()](Backward& back) {
    add_to_rows(back, rows, reshape(back.gradient(), whole.with(0, rows.numel())), whole[0]);
  });
}

Variable sum_into_rows(const Variable& values, const Tensor& rows, int64_t height) {
  const RowGroups groups = group_equal_rows(rows, height);
  const Tensor terms = is_floating(values.dtype()) ? values.value() : values.value().to(int64);
  const Tensor sums = Tensor::empty(terms.shape().with(0, groups.distinct.numel()), terms.dtype(), terms.device());
  launch(SumRows{as_table(terms), groups.order, groups.offsets, {}, as_table(sums)});
  return record("sum_into_rows", put_distinct_rows(sums.to(values.dtype()), groups.distinct, height).value(), {values},
                [rows](Backward& back) { back.add(0, embedding(back.gradient(), rows)); });
}

Variable take_distinct_rows(const Variable& table, const Tensor& rows) {
  if (onnx::is_exporting()) return embedding(table, rows);
  const Tensor values = Tensor::empty(table.shape().with(0, rows.numel()), table.dtype(), table.device());
  launch(GatherRows{as_table(table.value()), rows, as_table(values)});
  return record("take_rows", values, {table}, [rows, height = table.size(0)](Backward& back) {
    back.add(0, put_distinct_rows(back.gradient(), rows, height));
  });
}

Variable put_distinct_rows(const Variable& values, const Tensor& rows, int64_t height) {
  const Tensor table = Tensor::zeros(values.shape().with(0, height), values.dtype(), values.device());
  launch(ScatterRows{as_table(values.value()), rows, as_table(table)});
  return record("put_rows", table, {values},
                [rows](Backward& back) { back.add(0, take_distinct_rows(back.gradient(), rows)); });
}

Tensor own_row_numbers(std::string_view op, const Tensor& ids, const Variable& table) {
  require(table.rank() >= 1, "{}: the table needs at least one axis, not {}", op, table.value());
  return as_indices(op, ids, table.device()).reshape({ids.numel()}).clone();
}

Tensor group_of_each_position(const Tensor& offsets, int64_t count) {
  const Tensor starts = offsets.slice(0, 0, offsets.numel() - 1);
  if (onnx::is_exporting()) {
    const Variable marks = scatter_add(Tensor::zeros({count + 1}, int64, offsets.device()), 0, starts, 1);
    return slice(cumsum(marks, 0), 0, 0, count).value() - 1;
  }
  Tensor groups = Tensor::empty({count}, int64, offsets.device());
  launch(GroupOfPosition{starts, groups});
  return groups;
}

void add_to_rows(Backward& back, const Tensor& rows, const Variable& values, int64_t height) {
  if (back.is_recorded()) return back.add(0, sum_into_rows(values, rows, height));
  back.add(0, SelectedRows{rows, values.value(), height});
}

}  // namespace paddle_dp
