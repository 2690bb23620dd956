#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/variable.h>

namespace paddle_dp {

struct SparseTable {
  Variable parameter;
  /// Whether a rank gets only its own rows of the sum, as `sum_own_rows` gives them.
  bool by_owner = false;
};

/// Collective: replaces each table's gradient by the sum over the ranks, some of which may have none or a dense one.
void sum_sparse_gradients(const Communicator& world, const std::vector<SparseTable>& tables, bool in_fixed_order);

}  // namespace paddle_dp
