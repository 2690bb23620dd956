#include "executor/sync/synced_parameter.h"

namespace paddle_dp {

GradientForm SyncedParameter::own_form() const {
  if (control) return control->form();
  if (!variable.requires_grad() || autograd::GradientControl::exists_for(variable)) return GradientForm::absent;
  if (std::holds_alternative<Tensor>(variable.gradient())) return GradientForm::dense;
  return std::holds_alternative<SelectedRows>(variable.gradient()) ? GradientForm::sparse : GradientForm::absent;
}

Gradient SyncedParameter::take_gradient() const {
  if (control) return control->take();
  if (own_form() == GradientForm::absent) return {};
  Gradient gradient = variable.gradient();
  variable.clear_gradient();
  return gradient;
}

void SyncedParameter::put_gradient(const Gradient& gradient) const {
  if (control) {
    control->put(gradient);
  } else if (!autograd::GradientControl::exists_for(variable)) {
    variable.set_gradient(gradient);
  }
}

}  // namespace paddle_dp
