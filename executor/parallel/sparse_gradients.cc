#include "executor/parallel/sparse_gradients.h"

#include <paddle_dp/collectives.h>

#include "executor/parallel/fixed_order.h"
#include "imperative/autograd/node.h"

namespace paddle_dp {
namespace {

// Ordered so that the ranks' maximum is the form of the sum.
enum class GradientForm : uint8_t { absent, sparse, dense };

GradientForm form_of(const Gradient& gradient) {
  if (std::holds_alternative<Tensor>(gradient)) return GradientForm::dense;
  return std::holds_alternative<SelectedRows>(gradient) ? GradientForm::sparse : GradientForm::absent;
}

SelectedRows no_rows_of(const Variable& table) {
  return {Tensor::empty({0}, int64, table.device()),
          Tensor::empty(table.shape().with(0, 0), table.dtype(), table.device()), table.size(0)};
}

}  // namespace

void sum_sparse_gradients(const Communicator& world, const std::vector<Variable>& parameters, bool in_fixed_order) {
  std::vector<Variable> tables;
  std::vector<uint8_t> forms;
  for (const Variable& parameter : parameters) {
    if (!parameter.requires_grad() || !autograd::Access::leaf(parameter).sparse) continue;
    tables.push_back(parameter);
    forms.push_back(static_cast<uint8_t>(form_of(parameter.gradient())));
  }
  if (tables.empty()) return;
  all_reduce(world, Tensor::wrap<uint8_t>(forms), ReduceOp::max);

  for (size_t i = 0; i < tables.size(); ++i) {
    const auto form = static_cast<GradientForm>(forms[i]);
    if (form == GradientForm::absent) continue;
    autograd::Leaf& leaf = autograd::Access::leaf(tables[i]);
    if (form_of(leaf.gradient) == GradientForm::absent) leaf.gradient = no_rows_of(tables[i]);
    if (form == GradientForm::sparse) {
      const auto& own = std::get<SelectedRows>(leaf.gradient);
      leaf.gradient = in_fixed_order ? sum_in_fixed_order(world, own) : all_reduce(world, own);
      leaf.merged = true;
    } else {
      leaf.gradient = autograd::dense_gradient(leaf.gradient);
      const auto& own = std::get<Tensor>(leaf.gradient);
      in_fixed_order ? sum_in_fixed_order(world, own) : all_reduce(world, own);
    }
  }
}

}  // namespace paddle_dp
