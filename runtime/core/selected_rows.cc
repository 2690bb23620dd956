#include <paddle_dp/selected_rows.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {

SelectedRows merge_rows(const SelectedRows& sparse) {
  const auto& [rows, value, height] = sparse;
  require(rows && value && rows.dtype() == int64 && rows.rank() == 1 && is_floating(value.dtype()) &&
              value.rank() >= 1 && value.size(0) == rows.size(0),
          "SelectedRows needs int64[n] rows and a floating [n, ...] value, not {} and {}", rows, value);
  const auto indices = [&](int64_t length) { return Tensor::empty({length}, int64, sparse.rows.device()); };
  const int64_t length = rows.numel();
  const GroupRows groups{rows.contiguous(), height, indices(length), indices(length), indices(length + 1), indices(1)};
  launch(groups);
  const auto count = static_cast<int64_t>(groups.count.item());
  const Tensor sums = Tensor::empty(value.shape().with(0, count), value.dtype(), value.device());
  launch(SumRows{as_table(value), groups.order, groups.offsets.slice(0, 0, count + 1), {}, as_table(sums)});
  return {groups.distinct.slice(0, 0, count), sums, height};
}

Tensor to_dense(const SelectedRows& sparse) {
  const SelectedRows merged = merge_rows(sparse);
  Tensor dense = Tensor::zeros(merged.dense_shape(), merged.value.dtype(), merged.value.device());
  launch(ScatterRows{as_table(merged.value), merged.rows, as_table(dense)});
  return dense;
}

}  // namespace paddle_dp
