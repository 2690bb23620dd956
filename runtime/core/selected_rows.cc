#include <paddle_dp/selected_rows.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {

RowGroups group_equal_rows(const Tensor& rows, int64_t height) {
  const auto indices = [&](int64_t length) { return Tensor::empty({length}, int64, rows.device()); };
  const int64_t length = rows.numel();
  const GroupRows all{rows.contiguous(), height, indices(length), indices(length), indices(length + 1), indices(1)};
  launch(all);
  const auto count = static_cast<int64_t>(all.count.item());
  return {all.order, all.distinct.slice(0, 0, count), all.offsets.slice(0, 0, count + 1)};
}

void require_well_formed(const SelectedRows& sparse) {
  const auto& [rows, value, height] = sparse;
  require(rows && value && rows.dtype() == int64 && is_floating(value.dtype()) && value.rank() > 0 &&
              rows.shape() == Shape{value.size(0)},
          "SelectedRows needs int64[n] rows and a floating [n, ...] value, not {} and {}", rows, value);
}

SelectedRows merge_rows(const SelectedRows& sparse) {
  require_well_formed(sparse);
  const RowGroups groups = group_equal_rows(sparse.rows, sparse.height);
  const Tensor& value = sparse.value;
  const Tensor sums = Tensor::empty(value.shape().with(0, groups.distinct.numel()), value.dtype(), value.device());
  launch(SumRows{as_table(value), groups.order, groups.offsets, {}, as_table(sums)});
  return {groups.distinct, sums, sparse.height};
}

Tensor to_dense(const SelectedRows& sparse) {
  const SelectedRows merged = merge_rows(sparse);
  Tensor dense = Tensor::zeros(merged.dense_shape(), merged.value.dtype(), merged.value.device());
  launch(ScatterRows{as_table(merged.value), merged.rows, as_table(dense)});
  return dense;
}

}  // namespace paddle_dp
