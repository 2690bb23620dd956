#include "imperative/optim/gated_update.h"

#include "imperative/optim/optimizer_state.h"
#include "runtime/core/half_copy.h"

namespace paddle_dp {

bool GatedUpdate::suits(const Optimizer& optimizer) { return optimizer.state_->gated_kernel != nullptr; }

bool GatedUpdate::has_state(const Optimizer& optimizer, const Variable& parameter) {
  return optimizer.state_->slot_of(parameter).state.steps > 0;
}

GatedUpdate::GatedUpdate(const Optimizer& optimizer, std::vector<WeightGradient> gradients)
    : optimizer_(optimizer), gradients_(std::move(gradients)) {
  kernel_ = optimizer.state_->gated_kernel(
      optimizer.state_->plan(optimizer, gradients_, [](const WeightGradient&) { return 1; }));
}

void GatedUpdate::list_addresses(std::vector<int64_t>& addresses) const {
  for (const Tensor& operand : kernel_.operands) addresses.push_back(reinterpret_cast<intptr_t>(operand.address()));
}

void GatedUpdate::finish(bool was_applied) const {
  std::ranges::for_each(kernel_.weights_with_half_copies, note_half_copy_updated);
  if (!was_applied) return;
  for (const WeightGradient& given : gradients_) ++optimizer_.state_->slot_of(given.parameter).state.steps;
}

}  // namespace paddle_dp
