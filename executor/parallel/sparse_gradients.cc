#include "executor/parallel/sparse_gradients.h"

#include <utility>

#include <paddle_dp/collectives.h>

#include "executor/parallel/fixed_order.h"
#include "executor/parallel/row_owners.h"
#include "imperative/autograd/node.h"

namespace paddle_dp {
namespace {

// Ordered so that the ranks' maximum is the form of the sum.
enum class GradientForm : uint8_t { absent, sparse, dense };

// Leaves factors as they are if they make up the whole gradient.
GradientForm form_of(const Variable& table) {
  const autograd::Leaf& leaf = autograd::Access::leaf(table);
  if (leaf.factors && std::holds_alternative<std::monostate>(leaf.gradient)) return GradientForm::sparse;
  if (std::holds_alternative<Tensor>(table.gradient())) return GradientForm::dense;
  return std::holds_alternative<SelectedRows>(table.gradient()) ? GradientForm::sparse : GradientForm::absent;
}

SelectedRows no_rows_of(const Variable& table) {
  return {Tensor::empty({0}, int64, table.device()),
          Tensor::empty(table.shape().with(0, 0), table.dtype(), table.device()), table.size(0)};
}

}  // namespace

void sum_sparse_gradients(const Communicator& world, const std::vector<SparseTable>& tables, bool in_fixed_order) {
  if (tables.empty()) return;
  std::vector<uint8_t> forms(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) forms[i] = static_cast<uint8_t>(form_of(tables[i].parameter));
  all_reduce(world, Tensor::wrap<uint8_t>(forms), ReduceOp::max);

  for (size_t i = 0; i < tables.size(); ++i) {
    const auto form = static_cast<GradientForm>(forms[i]);
    if (form == GradientForm::absent) continue;
    autograd::Leaf& leaf = autograd::Access::leaf(tables[i].parameter);
    if (form_of(tables[i].parameter) == GradientForm::absent) leaf.gradient = no_rows_of(tables[i].parameter);
    if (form == GradientForm::dense) {
      const Tensor sum = tables[i].parameter.grad();
      in_fixed_order ? sum_in_fixed_order(world, sum) : all_reduce(world, sum);
      leaf.gradient = tables[i].by_owner ? Gradient(take_own_rows(world, sum)) : sum;
    } else if (leaf.factors && tables[i].by_owner) {
      leaf.gradient = sum_own_rows(world, *std::exchange(leaf.factors, {}));
    } else if (const auto& own = std::get<SelectedRows>(tables[i].parameter.gradient()); tables[i].by_owner) {
      leaf.gradient = sum_own_rows(world, own);
    } else {
      leaf.gradient = in_fixed_order ? sum_in_fixed_order(world, own) : all_reduce(world, own);
    }
    leaf.merged = true;
  }
}

}  // namespace paddle_dp
