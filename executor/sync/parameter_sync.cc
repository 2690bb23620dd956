#include "executor/sync/parameter_sync.h"

#include <paddle_dp/collectives.h>

#include "executor/sync/row_owners.h"
#include "executor/sync/state_layout.h"

namespace paddle_dp {

Tensor ParameterSync::norm_terms(const SyncedParameter& member) const {
  Tensor values = autograd::stored_values(member.step.sum);
  if (!values || !member.step.has_whole_sum) return values;
  // Every rank has the same values, so they share the work. A cut would make the rounding depend on the ranks.
  if (context().plan.groups > 0) return member.position % world().size() == world().rank() ? values : Tensor{};
  return own_part(world(), values.reshape({values.numel()}));
}

WeightGradient ParameterSync::begin_update(SyncedParameter& member, int64_t /*step*/) {
  const Tensor& weight = member.variable.value();
  Gradient& sum = member.step.sum;
  if (std::holds_alternative<std::monostate>(sum)) sum = Tensor::zeros(weight.shape(), weight.dtype(), weight.device());
  if (member.step.has_whole_sum && member.slice.kind == TensorSlice::Kind::elements)
    sum = member.slice.of(autograd::dense_gradient(sum));
  if (member.step.has_whole_sum && member.slice.kind == TensorSlice::Kind::rows) sum = take_own_rows(world(), sum);
  member.step.has_whole_sum = false;
  return {member.variable, member.slice.of(weight), sum};
}

void ParameterSync::adopt_state() {
  for (const SyncedParameter* member : members()) end_compression(world(), *member);
  move_state_to_slices(world(), members());
}

void ParameterSync::list_state(StateTensors& tensors) const {
  for (const SyncedParameter* member : members()) list_optimizer_state(world(), *member, tensors);
}

void ParameterSync::load_state(const StoredTensors& stored, Receivers& receivers) {
  for (const SyncedParameter* member : members()) load_optimizer_state(world(), *member, stored, receivers);
}

}  // namespace paddle_dp
