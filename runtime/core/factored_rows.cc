#include "runtime/core/factored_rows.h"

#include "runtime/core/row_groups.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {

SelectedRows merge_rows(const FactoredRows& factored) {
  const RowGroups groups = group_equal_rows(factored.rows, factored.height);
  const auto in_order = [&](const Tensor& of_each_row) {
    Tensor sorted = Tensor::empty_like(of_each_row);
    launch(GatherRows{as_table(of_each_row), groups.order, as_table(sorted)});
    return sorted;
  };
  const Tensor& vectors = factored.vectors;
  const Tensor sums = Tensor::empty({groups.distinct.numel(), vectors.size(1)}, vectors.dtype(), vectors.device());
  launch(SumRows{vectors, in_order(factored.sources), groups.offsets, in_order(factored.weights), sums});
  return {groups.distinct, sums, factored.height};
}

}  // namespace paddle_dp
