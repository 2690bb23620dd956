#include "executor/sync/unbucketed_sync.h"

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>

#include "executor/sync/row_owners.h"

namespace paddle_dp {
namespace {

Shape table_shape(const Variable& parameter) { return parameter.rank() > 0 ? parameter.shape() : Shape{1}; }

SelectedRows no_rows_of(const Variable& parameter) {
  const Shape shape = table_shape(parameter);
  return {Tensor::empty({0}, int64, parameter.device()),
          Tensor::empty(shape.with(0, 0), parameter.dtype(), parameter.device()), shape[0]};
}

SelectedRows as_merged_rows(const Variable& parameter, const Gradient& gradient) {
  if (const auto* sparse = std::get_if<SelectedRows>(&gradient)) return merge_rows(*sparse);
  const auto* dense = std::get_if<Tensor>(&gradient);
  const Shape shape = table_shape(parameter);
  return dense != nullptr ? SelectedRows{arange(shape[0], parameter.device()), dense->reshape(shape), shape[0]}
                          : no_rows_of(parameter);
}

// Both are merged, so every addition of numbers has two terms.
void add_merged_rows(SelectedRows& sum, const SelectedRows& term) {
  if (term.rows.numel() == 0) return;
  sum = sum.rows.numel() == 0 ? term : merge_rows(std::get<SelectedRows>(autograd::add_gradients(sum, term)));
}

}  // namespace

void UnbucketedSync::end_group() {
  const int groups = context().plan.groups;
  if (groups == 0) return;
  trees_.resize(members().size(), TreeSum<SelectedRows>(groups));
  const int64_t group = groups_of_rank(groups, world().rank(), world().size()).first + groups_done_++;
  for (size_t i = 0; i < trees_.size(); ++i)
    trees_[i].push({group, 1}, as_merged_rows(members()[i]->variable, members()[i]->take_gradient()), add_merged_rows);
}

void UnbucketedSync::end_step() {
  trees_.clear();
  groups_done_ = 0;
}

void UnbucketedSync::sum_gradients(Rows rows) {
  std::vector<uint8_t> forms;  // The ranks' maximum is the form of the sum.
  for (const SyncedParameter* member : members()) forms.push_back(static_cast<uint8_t>(member->step.form));
  all_reduce(world(), Tensor::wrap<uint8_t>(forms), ReduceOp::max);
  for (size_t i = 0; i < forms.size(); ++i) {
    SyncedParameter& member = *members()[i];
    const auto form = static_cast<GradientForm>(forms[i]);
    member.step.has_whole_sum = true;
    if (form == GradientForm::absent) continue;
    if (context().plan.groups == 0) {
      sum_in_any_order(member, form, rows);
    } else if (const SelectedRows sum = sum_in_tree(i); form == GradientForm::sparse) {
      member.step.sum = sum;
    } else {
      member.step.sum = sum.value.reshape(member.variable.shape());  // It has every row.
    }
  }
}

void UnbucketedSync::sum_in_any_order(SyncedParameter& member, GradientForm form, Rows rows) const {
  SyncedParameter::InStep& step = member.step;
  step.has_whole_sum = rows == Rows::all || form == GradientForm::dense;
  if (const auto factors = step.has_whole_sum ? std::nullopt : member.control->take_factors()) {
    step.sum = sum_own_rows(world(), *factors);
    return;
  }
  Gradient own = member.take_gradient();
  if (std::holds_alternative<std::monostate>(own)) own = no_rows_of(member.variable);
  if (form == GradientForm::dense) {
    const Tensor sum = autograd::dense_gradient(own).reshape(member.variable.shape());
    all_reduce(world(), sum);
    step.sum = sum;
  } else {
    const auto& sparse = std::get<SelectedRows>(own);
    step.sum = rows == Rows::own ? sum_own_rows(world(), sparse) : all_reduce(world(), sparse);
  }
}

// Every rank gets the sums of all ranks' subtrees, and adds them up in the rest of the tree.
SelectedRows UnbucketedSync::sum_in_tree(size_t member) const {
  if (world().size() == 1) return trees_[member].terms()[0];
  SelectedRows own = no_rows_of(members()[member]->variable);
  std::vector<int64_t> own_counts;
  for (const SelectedRows& term : trees_.empty() ? std::vector<SelectedRows>() : trees_[member].terms()) {
    own = own_counts.empty() ? term : std::get<SelectedRows>(autograd::add_gradients(own, term));
    own_counts.push_back(term.rows.numel());
  }
  const Tensor counts = all_gather(world(), Tensor::from(own_counts));
  const Tensor rows = all_gather(world(), own.rows);
  const Tensor values = all_gather(world(), own.value);

  TreeSum<SelectedRows> total(context().plan.groups);
  const int64_t* count = counts.data<int64_t>();
  int64_t start = 0;
  for (const std::vector<Range>& of_rank : subtrees_of_ranks(context().plan.groups, world().size())) {
    for (const Range& subtree : of_rank) {
      total.push(subtree, {rows.slice(0, start, *count), values.slice(0, start, *count), own.height}, add_merged_rows);
      start += *count++;
    }
  }
  return total.terms()[0];
}

}  // namespace paddle_dp
