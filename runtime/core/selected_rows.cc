#include <paddle_dp/selected_rows.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {

namespace {

GroupRows launch_grouping(const Tensor& rows, int64_t height) {
  const auto indices = [&](int64_t length) { return Tensor::empty({length}, int64, rows.device()); };
  const int64_t length = rows.numel();
  GroupRows all{rows.contiguous(), height, indices(length), indices(length), indices(length + 1), indices(1)};
  launch(all);
  return all;
}

}  // namespace

RowGroups group_equal_rows(const Tensor& rows, int64_t height) {
  const GroupRows all = launch_grouping(rows, height);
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

void add_rows(const Tensor& dense, const SelectedRows& sparse) {
  require_well_formed(sparse);
  const GroupRows all = launch_grouping(sparse.rows, sparse.height);
  const int64_t most_groups = std::min(sparse.rows.numel(), sparse.height);
  const Tensor terms = as_table(sparse.value);
  const Tensor sums = Tensor::empty({most_groups, terms.size(1)}, terms.dtype(), terms.device());
  launch(SumRows{terms, all.order, all.offsets.slice(0, 0, most_groups + 1), {}, sums});
  launch(AddToRows{sums, all.distinct.slice(0, 0, most_groups), all.count, as_table(dense)});
}

Tensor to_dense(const SelectedRows& sparse) {
  require_well_formed(sparse);
  Tensor dense = Tensor::zeros(sparse.dense_shape(), sparse.value.dtype(), sparse.value.device());
  add_rows(dense, sparse);
  return dense;
}

}  // namespace paddle_dp
