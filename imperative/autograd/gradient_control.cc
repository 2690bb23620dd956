#include "imperative/autograd/gradient_control.h"

#include <utility>

#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/capture/capture.h"

namespace paddle_dp::autograd {
namespace {

thread_local bool backward_is_partial = false;

// Sparse gradients are replaced, and never changed in place.
uint64_t version_of(const Gradient& gradient) {
  const auto* dense = std::get_if<Tensor>(&gradient);
  return dense != nullptr ? dense->version() : 0;
}

}  // namespace

PartialBackward::PartialBackward(bool is_partial) : outer_(std::exchange(backward_is_partial, is_partial)) {}
PartialBackward::~PartialBackward() { backward_is_partial = outer_; }

void PartialBackward::note_gradient_of(Leaf& leaf) {
  if (backward_is_partial && !leaf.gate) leaf.partial_version = version_of(leaf.gradient);
}

bool PartialBackward::has_left_gradient_of(const Variable& parameter) {
  const Leaf& leaf = Access::leaf(parameter);
  return leaf.partial_version == version_of(leaf.gradient);
}

GradientControl::GradientControl(Variable parameter, std::function<bool()> gate) : parameter_(std::move(parameter)) {
  require(!exists_for(parameter_), "a parameter's gradient cannot have two controls at once");
  Access::leaf(parameter_).gate = std::move(gate);
}

GradientControl::~GradientControl() {
  Leaf& leaf = Access::leaf(parameter_);
  leaf.gate = nullptr;
  leaf.provide_buffer = nullptr;
  leaf.buffer = {};
  leaf.may_keep_factors = false;
}

bool GradientControl::exists_for(const Variable& parameter) { return Access::leaf(parameter).gate != nullptr; }

void GradientControl::collect_into(const Tensor& buffer) const { Access::leaf(parameter_).buffer = buffer; }

void GradientControl::on_lack_of_buffer(std::function<void()> provide) const {
  Access::leaf(parameter_).provide_buffer = std::move(provide);
}

void GradientControl::allow_factors(bool allowed) const {
  Leaf& leaf = Access::leaf(parameter_);
  leaf.may_keep_factors = allowed && leaf.sparse && !leaf.factors;
}

std::optional<FactoredRows> GradientControl::take_factors() const {
  Leaf& leaf = Access::leaf(parameter_);
  return std::holds_alternative<std::monostate>(leaf.gradient) ? std::exchange(leaf.factors, {}) : std::nullopt;
}

GradientControl::Form GradientControl::form() const {
  const Leaf& leaf = Access::leaf(parameter_);
  if (std::holds_alternative<Tensor>(leaf.gradient)) return Form::dense;
  return leaf.factors || std::holds_alternative<SelectedRows>(leaf.gradient) ? Form::sparse : Form::absent;
}

Gradient GradientControl::take() const {
  Gradient gradient = parameter_.gradient();
  put({});
  return gradient;
}

void GradientControl::put(Gradient gradient) const {
  Leaf& leaf = Access::leaf(parameter_);
  leaf.gradient = std::move(gradient);
  leaf.factors.reset();
  leaf.merged = false;
  leaf.partial_version.reset();
}

const Tensor& GradientControl::buffer() const { return Access::leaf(parameter_).buffer; }

size_t GradientControl::hooks() const {
  const Node& node = Access::parameter_node(parameter_);
  return node.hooks.size() + node.leaf->ready_hooks.size();
}

void GradientControl::hand_over_gradient() const {
  Leaf* leaf = &Access::leaf(parameter_);
  if (const auto* dense = std::get_if<Tensor>(&leaf->gradient); dense != nullptr && !leaf->buffer)
    capture::hand_over({*dense}, [leaf](std::span<const Tensor> got) { leaf->gradient = got[0]; });
  if (const auto* sparse = std::get_if<SelectedRows>(&leaf->gradient)) {
    capture::hand_over({sparse->rows, sparse->value}, [leaf, height = sparse->height](std::span<const Tensor> got) {
      leaf->gradient = SelectedRows{got[0], got[1], height};
    });
  }
  if (const std::optional<FactoredRows>& factors = leaf->factors) {
    capture::hand_over({factors->rows, factors->sources, factors->weights, factors->vectors},
                       [leaf, height = factors->height](std::span<const Tensor> got) {
                         leaf->factors = {got[0], got[1], got[2], got[3], height};
                       });
  }
}

void replace_value(const Variable& variable, const Tensor& value) { Access::rebind(variable, value); }

Variable standing_for(const Variable& parameter, const Tensor& rows) {
  return Access::make(rows, Access::node(parameter));
}

Tensor stored_values(const Gradient& gradient) {
  const auto* sparse = std::get_if<SelectedRows>(&gradient);
  return sparse != nullptr ? sparse->value : dense_gradient(gradient);
}

}  // namespace paddle_dp::autograd
