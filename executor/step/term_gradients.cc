#include "executor/step/term_gradients.h"

#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

// A copy, since the gradient may lie in a bucket, or share its memory with another.
Gradient times(Gradient gradient, double factor) {
  auto* sparse = std::get_if<SelectedRows>(&gradient);
  Tensor* values = sparse != nullptr ? &sparse->value : std::get_if<Tensor>(&gradient);
  if (values == nullptr) return gradient;
  const Tensor product = Tensor::empty(values->shape(), values->dtype(), values->device());
  launch(Map<fn::Affine>{{factor}, {*values}, product});
  *values = product;
  return gradient;
}

}  // namespace

void TermGradients::take(int group, const std::string& term) {
  std::vector<Gradient>& totals = gradients_[group][term];
  totals.resize(synchroniser_.parameters().size());
  for (size_t i = 0; i < totals.size(); ++i) {
    const Gradient gradient = synchroniser_.parameters()[i].take_gradient();
    totals[i] = std::holds_alternative<std::monostate>(totals[i]) ? times(gradient, 1)
                                                                  : autograd::add_gradients(totals[i], gradient);
  }
}

void TermGradients::give_back(int group, const TermTotals& totals, double numerator) {
  const auto terms = gradients_.extract(group);
  if (terms.empty()) return;
  const Synchroniser::Collecting collecting(synchroniser_);
  for (size_t i = 0; i < synchroniser_.parameters().size(); ++i) {
    Gradient total;
    for (const auto& [name, gradients] : terms.mapped()) {
      const double count = totals.at(name).mean.count;
      if (count != 0) total = autograd::add_gradients(total, times(gradients[i], numerator / count));
    }
    if (!std::holds_alternative<std::monostate>(total)) synchroniser_.parameters()[i].variable.set_gradient(total);
  }
}

}  // namespace paddle_dp
