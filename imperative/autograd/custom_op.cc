#include <paddle_dp/ops.h>

#include "imperative/autograd/engine.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

using autograd::Access;
using autograd::Node;

// Puts the result of a first-order derivative on the tape, as a step that refuses to be differentiated.
Variable without_derivative(const Node& op, const Variable& incoming, const Tensor& gradient) {
  auto node = std::make_shared<Node>(op.name, gradient);
  node->inputs = op.inputs;
  node->inputs.push_back(Access::node(incoming));
  node->derivative = [name = op.name](Backward&) { fail("{} has no second derivative", name); };
  return Access::make(gradient, std::move(node));
}

}  // namespace

Variable record(std::string_view name, Tensor result, const std::vector<Variable>& inputs, Derivative derivative,
                Derivatives derivatives) {
  if (NoGrad::is_active() || !is_floating(result.dtype()) || std::ranges::none_of(inputs, &Variable::requires_grad)) {
    return result;
  }
  auto node = std::make_shared<Node>(name, result);
  node->inputs.reserve(inputs.size());
  for (const Variable& input : inputs) node->inputs.push_back(Access::node(input));
  node->derivative = std::move(derivative);
  node->derivatives = derivatives;
  return Access::make(std::move(result), std::move(node));
}

Saved::Saved(const Variable& input) : value_(input.value()), version_(value_.version()), node_(Access::node(input)) {}

Variable Backward::use(const Saved& input) const {
  require(input.value_.version() == input.version_,
          "backward: a value that {} needs, {}, has been changed since the forward pass", node_->name, input.value_);
  return Access::make(input.value_, input.node_);
}

Variable Backward::use_result(const Saved& result) const { return Access::make(use(result).value(), node_); }

bool Backward::needs(int input) const { return engine_.pending_input(*node_, input) != nullptr; }

void Backward::add(int input, const Variable& gradient) {
  auto* pending = engine_.pending_input(*node_, input);
  if (pending == nullptr) return;
  const bool higher = engine_.options_.create_graph;
  const NoGrad as_the_pass(!higher);
  const Node& target = *pending->node;
  const bool opaque = higher && node_->derivatives == Derivatives::first_only;
  // Under `Autocast`, the sum of a broadcast 16-bit gradient is not rounded to 16 bits on its way to a wider input.
  const Autocast wide_sums(is_half(gradient.dtype()) ? std::optional(gradient.dtype()) : std::nullopt);
  Variable fitted = cast(
      sum_to(opaque ? without_derivative(*node_, gradient_, gradient.value()) : gradient, target.shape), target.dtype);
  pending->collects_early |= pending->has_given_buffer && pending->users_left > 1 && !pending->dense &&
                             fitted.value().address() == target.leaf->buffer.address();
  if (pending->collects_early) return target.collect(fitted.value());
  // A derivative may give its room to another input as well. The tied parameter's later users will add to that room.
  const Tensor& growing = engine_.growing_buffer_;
  const auto offset = static_cast<uint64_t>(reinterpret_cast<intptr_t>(fitted.value().address()) -
                                            reinterpret_cast<intptr_t>(growing.address()));
  if (growing && std::cmp_less(offset, growing.bytes())) fitted = fitted.value().clone();
  if (pending->owns_dense) {
    return launch(Map<fn::Add>{{}, {pending->dense.value(), fitted.value()}, pending->dense.value()});
  }
  pending->owns_dense = pending->dense && !higher;
  pending->dense = pending->dense ? pending->dense + fitted : fitted;
}

void Backward::add(int input, const SelectedRows& gradient) {
  if (engine_.options_.create_graph) return add(input, to_dense(gradient));
  if (auto* pending = engine_.pending_input(*node_, input)) {
    pending->sparse = autograd::add_gradients(pending->sparse, checked_gradient(gradient, *pending->node, node_->name));
  }
}

void Backward::add(int input, const FactoredRows& gradient) {
  const auto* pending = engine_.pending_input(*node_, input);
  if (pending == nullptr) return;
  autograd::Leaf* leaf = pending->node->leaf.get();
  if (leaf == nullptr || !leaf->may_keep_factors || engine_.wanted_ != nullptr || !pending->node->hooks.empty() ||
      !leaf->ready_hooks.empty())
    return add(input, merge_rows(gradient));
  leaf->may_keep_factors = false;
  leaf->factors = gradient;
  leaf->factors->vectors = gradient.vectors.clone();
  leaf->factors->weights = gradient.weights.clone();
}

Tensor Backward::room_for(int input) const {
  auto* pending = engine_.pending_input(*node_, input);
  require(pending != nullptr, "{}: its derivative asks room for input {}, which needs no gradient", node_->name, input);
  const Node& target = *pending->node;
  const bool is_buffer_free = engine_.wanted_ == nullptr && target.gradient_buffer() &&
                              std::holds_alternative<std::monostate>(target.leaf->gradient) &&
                              !pending->has_given_buffer;
  const bool is_first_or_last = pending->users_left == 1 || (!pending->dense && target.hooks.empty());
  if (!is_buffer_free || !is_first_or_last) return Tensor::empty(target.shape, target.dtype, target.device);
  pending->has_given_buffer = true;
  if (pending->users_left > 1) engine_.growing_buffer_ = target.leaf->buffer;
  return target.leaf->buffer;
}

void Backward::add_to_slice(int input, int axis, int64_t start, const Tensor& gradient, int64_t step) {
  auto* pending = engine_.pending_input(*node_, input);
  if (pending == nullptr) return;
  const Node& target = *pending->node;
  const bool adds_in_place = pending->owns_dense;
  const Tensor whole =
      adds_in_place ? pending->dense.value() : Tensor::zeros(target.shape, target.dtype, target.device);
  const Tensor part = whole.slice(axis, start, gradient.size(axis), step);
  if (adds_in_place) return launch(Map<fn::Add>{{}, {part, gradient}, part});
  part.copy_from(gradient);
  add(input, whole);
  pending->owns_dense = pending->dense && !engine_.options_.create_graph;
}

}  // namespace paddle_dp
