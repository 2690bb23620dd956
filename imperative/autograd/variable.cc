#include <ostream>

#include "imperative/autograd/engine.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {

using autograd::Access;
using autograd::Node;

const std::shared_ptr<Node>& Access::node(const Variable& variable) {
  static const std::shared_ptr<Node> none;
  return variable.requires_grad() ? variable.state_->node : none;
}

Node& Access::parameter_node(const Variable& variable) {
  require(variable && variable.state_->node && variable.state_->node->leaf,
          "this variable, {}, is not a parameter; make it with Variable::parameter, or use grad()", variable.value());
  return *variable.state_->node;
}

Variable Access::make(Tensor value, std::shared_ptr<Node> node) {
  Variable variable(std::move(value));
  if (variable) variable.state_->node = std::move(node);
  return variable;
}

void Access::rebind(const Variable& variable, const Tensor& value) {
  const Tensor& old = variable.value();
  if (place_of(value) == place_of(old) && value.device() == old.device()) return;
  if (Node* node = variable.state_->node.get()) {
    require(!node->leaf->gate, "a model cannot be moved or converted while a DataParallel trains it");
    node->dtype = value.dtype();
    node->device = value.device();
    node->leaf->gradient = {};
  }
  variable.state_->value = value;
}

HookHandle Access::hook_handle(const std::shared_ptr<Node>& node, uint64_t id) {
  HookHandle handle;
  handle.node_ = node;
  handle.id_ = id;
  return handle;
}

void HookHandle::remove() const {
  const std::shared_ptr<Node> node = node_.lock();
  if (node) node->hooks.erase(id_);
  if (node && node->leaf) node->leaf->ready_hooks.erase(id_);
}

Variable::Variable(Tensor value) : state_(value ? std::make_shared<State>(State{std::move(value)}) : nullptr) {}

Variable Variable::parameter(const Tensor& value, const ParameterOptions& options) {
  require(value && is_floating(value.dtype()), "a parameter must be floating, not {}", value);
  auto node = std::make_shared<Node>("parameter", value);
  node->leaf = std::make_unique<autograd::Leaf>();
  node->leaf->sparse = options.sparse;
  node->leaf->keyed_rows = options.keyed_rows;
  Variable parameter = Access::make(value.contiguous(), std::move(node));
  Access::is_model_state(parameter) = true;
  return parameter;
}

const Tensor& Variable::value() const {
  static const Tensor undefined;
  return state_ ? state_->value : undefined;
}

bool Variable::requires_grad() const {
  return state_ && state_->node && !(state_->node->leaf && state_->node->leaf->frozen);
}

bool Variable::is_sparse() const { return Access::leaf(*this).sparse; }

KeyedRows* Variable::keyed_rows() const {
  return state_ && state_->node && state_->node->leaf ? state_->node->leaf->keyed_rows.get() : nullptr;
}

void Variable::set_requires_grad(bool required) const { Access::leaf(*this).frozen = !required; }

const Gradient& Variable::gradient() const {
  const Node& node = Access::parameter_node(*this);
  if (node.leaf->factors) node.collect(merge_rows(*std::exchange(node.leaf->factors, {})));
  return node.leaf->gradient;
}

Tensor Variable::grad() const { return autograd::dense_gradient(gradient()); }

void Variable::set_gradient(const Gradient& gradient) const {
  const Node& node = Access::parameter_node(*this);
  const auto is_absent = [](const Gradient& any) { return std::holds_alternative<std::monostate>(any); };
  if (is_absent(gradient) && is_absent(node.leaf->gradient) && !node.leaf->factors) return;
  if (node.leaf->gate) node.leaf->gate();
  Gradient own = autograd::checked_gradient(gradient, node, "set_gradient");
  if (auto* sparse = std::get_if<SelectedRows>(&own))
    *sparse = {sparse->rows.clone(), sparse->value.clone(), sparse->height};
  node.leaf->gradient = {};
  node.leaf->factors.reset();
  node.leaf->partial_version.reset();
  if (!is_absent(own)) node.collect(own);
}

HookHandle Variable::add_hook(std::function<void(Gradient&)> hook) const {
  require(requires_grad(), "add_hook: no gradient flows into this variable, {}", value());
  const uint64_t id = autograd::next_sequence();
  state_->node->hooks[id] = std::move(hook);
  return Access::hook_handle(state_->node, id);
}

HookHandle Variable::on_gradient_ready(std::function<void()> hook) const {
  const uint64_t id = autograd::next_sequence();
  Access::leaf(*this).ready_hooks[id] = std::move(hook);
  return Access::hook_handle(state_->node, id);
}

void Variable::backward(const BackwardOptions& options) const {
  require(requires_grad(), "backward: this value, {}, was not computed from a parameter, or was computed under NoGrad",
          value());
  autograd::Engine(*this, nullptr, {options.seed, options.keep_graph}).run();
}

std::vector<Variable> grad(const Variable& output, const std::vector<Variable>& inputs, const GradOptions& options) {
  for (const Variable& input : inputs) {
    require(input.requires_grad(), "grad: the input {} is a constant; make it with Variable::parameter", input.value());
  }
  require(output.requires_grad(),
          "grad: the output, {}, was not recorded: it was not computed from a parameter, or was computed under NoGrad, "
          "or by a grad without create_graph",
          output.value());
  for (const Variable& input : inputs) {
    const Node& node = *Access::node(input);
    require(node.leaf || node.sequence <= Access::node(output)->sequence,
            "grad: the input {} was made by {} after the output. Give the variable that the output was computed from",
            input.value(), node.name);
  }
  autograd::Engine engine(output, &inputs, options);
  engine.run();
  return engine.wanted_gradients();
}

std::ostream& operator<<(std::ostream& out, const Variable& variable) {
  return out << (variable.requires_grad() ? "requires_grad " : "") << variable.value();
}

}  // namespace paddle_dp
