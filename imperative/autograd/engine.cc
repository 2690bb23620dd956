#include "imperative/autograd/engine.h"

#include <paddle_dp/ops.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/row_groups.h"

namespace paddle_dp::autograd {

Gradient checked_gradient(const Gradient& gradient, const Node& node, std::string_view source) {
  const auto fit = [&](const Tensor& values, const Shape& shape) {
    require(values && shape == node.shape, "{}: a gradient of shape {} does not fit a value of shape {}", source, shape,
            node.shape);
    return values.to(node.device).to(node.dtype);
  };
  if (const auto* dense = std::get_if<Tensor>(&gradient)) return fit(*dense, dense->shape());
  if (const auto* sparse = std::get_if<SelectedRows>(&gradient)) {
    const Shape shape = node.leaf && node.leaf->keyed_rows ? sparse->value.shape().with(0, 0) : sparse->dense_shape();
    return SelectedRows{sparse->rows.to(node.device), fit(sparse->value, shape), sparse->height};
  }
  return {};
}

Engine::Engine(const Variable& output, const std::vector<Variable>* wanted, GradOptions options, uint64_t boundary)
    : output_(output), wanted_(wanted), options_(std::move(options)), boundary_(boundary) {}

void Engine::run() {
  const NoGrad unrecorded(!options_.create_graph);
  const Autocast as_recorded(std::nullopt);
  if (output_.requires_grad()) {
    find_nodes();
    wanted_ != nullptr ? mark_needed() : ask_gates();
    seed();
  }
  for (Pending* pending : newest_first_) {
    if (!pending->needed) continue;
    if (!pending->node->leaf) run_op(*pending);
    if (pending->node->leaf && pending == newest_first_.front()) finish_parameter(*pending);
  }
}

std::vector<Variable> Engine::wanted_gradients() {
  std::vector<Variable> gradients;
  for (const Variable& input : *wanted_) {
    Variable found = pending_[Access::node(input).get()].dense;
    if (!found) found = Tensor::zeros(input.shape(), input.dtype(), input.device());
    // A gradient that happens to be constant is recorded too, so that its own gradient is zero, and no error.
    if (options_.create_graph && !found.requires_grad())
      found = Access::make(found.value(), std::make_shared<Node>("constant", found.value()));
    gradients.push_back(found);
  }
  return gradients;
}

void Engine::hand_wanted_gradients_to(Backward& back) {
  for (int input = 0; input < std::ssize(*wanted_); ++input) {
    const Pending& pending = pending_[Access::node((*wanted_)[input]).get()];
    if (pending.dense) back.add(input, pending.dense);
    if (const auto* rows = std::get_if<SelectedRows>(&pending.sparse)) back.add(input, *rows);
  }
}

Tensor Engine::take_dense_gradient(Backward& back, int input) {
  Pending* pending = back.engine_.pending_input(*back.node_, input);
  if (pending == nullptr) return {};
  pending->owns_dense = false;
  return std::exchange(pending->dense, {}).value();
}

void Engine::find_nodes() {
  const auto visit = [&](const std::shared_ptr<Node>& node) -> Pending& {
    const auto [place, is_new] = pending_.try_emplace(node.get());
    if (is_new) {
      place->second.node = node;
      newest_first_.push_back(&place->second);
    }
    return place->second;
  };
  // Nothing older than the oldest wanted variable can lead to a wanted gradient.
  uint64_t oldest = wanted_ != nullptr ? UINT64_MAX : 0;
  for (size_t i = 0; wanted_ != nullptr && i < wanted_->size(); ++i)
    oldest = std::min(oldest, Access::node((*wanted_)[i])->sequence);
  visit(Access::node(output_));
  for (size_t done = 0; done < newest_first_.size(); ++done) {
    if (newest_first_[done]->node->sequence < boundary_) continue;
    for (const std::shared_ptr<Node>& input : newest_first_[done]->node->inputs) {
      if (input && input->sequence >= oldest) ++visit(input).users_left;
    }
  }
  std::ranges::sort(newest_first_, std::greater{}, [](const Pending* pending) { return pending->node->sequence; });
}

void Engine::mark_needed() {
  for (const Variable& input : *wanted_) pending_[Access::node(input).get()].wanted = true;
  std::for_each(newest_first_.rbegin(), newest_first_.rend(),
                [&](Pending* pending) { pending->needed = pending->wanted || has_needed_input(*pending->node); });
}

void Engine::ask_gates() {
  bool leaves_any_out = false;
  std::for_each(newest_first_.rbegin(), newest_first_.rend(), [&](Pending* pending) {
    const Leaf* leaf = pending->node->leaf.get();
    if (leaf != nullptr && leaf->gate) pending->needed = leaf->gate();
    if (leaf == nullptr && leaves_any_out) pending->needed = has_needed_input(*pending->node);
    leaves_any_out |= !pending->needed;
  });
}

void Engine::seed() {
  require(options_.seed || output_.value().numel() == 1, "backward: an output of shape {} needs a seed, or a sum first",
          output_.shape());
  require(!options_.seed || options_.seed.shape() == output_.shape(),
          "backward: a seed of shape {} does not fit an output of shape {}", options_.seed.shape(), output_.shape());
  newest_first_.front()->dense = options_.seed ? cast(options_.seed, output_.dtype())
                                               : Tensor::full(output_.shape(), 1, output_.dtype(), output_.device());
}

// For a table that is also a layer's weight, as a language model's is. The rows are not spread into a table of zeros.
void Engine::add_rows_to_dense(Pending& pending) {
  const Node& node = *pending.node;
  const bool is_final = node.hooks.empty() && std::holds_alternative<std::monostate>(node.leaf->gradient);
  const Tensor total = is_final ? node.room_for_gradient() : Tensor::empty(node.shape, node.dtype, node.device);
  total.copy_from(pending.dense.value());
  add_rows(total, std::get<SelectedRows>(std::exchange(pending.sparse, {})));
  pending.dense = total;
}

// Leaves the whole gradient in `dense` or, for a collecting parameter that got only rows, in `sparse`.
void Engine::run_hooks(Pending& pending) {
  const Node& node = *pending.node;
  if (node.sequence < boundary_) return;
  const auto settle = [&] {
    if (!std::holds_alternative<SelectedRows>(pending.sparse)) return;
    if (!pending.dense && node.leaf && wanted_ == nullptr) return;
    if (pending.dense && node.leaf && wanted_ == nullptr) return add_rows_to_dense(pending);
    const Tensor rows = dense_gradient(std::exchange(pending.sparse, {}));
    pending.dense = pending.dense ? pending.dense + rows : rows;
  };
  settle();
  if (node.hooks.empty()) return;
  for (const auto& [id, hook] : std::map(node.hooks)) {  // A copy, because a hook may remove itself.
    Gradient gradient = pending.dense ? Gradient(pending.dense.value()) : pending.sparse;
    if (std::holds_alternative<std::monostate>(gradient)) return;
    hook(gradient);
    gradient = checked_gradient(gradient, node, "a gradient hook");
    const auto* dense = std::get_if<Tensor>(&gradient);
    if (dense != nullptr && dense->address() == pending.dense.value().address() &&
        dense->strides() == pending.dense.value().strides()) {
      continue;  // Unchanged, so it stays on the tape of a higher derivative.
    }
    pending.dense = dense != nullptr ? *dense : Variable{};
    pending.sparse = dense != nullptr ? Gradient{} : gradient;
    settle();
  }
}

void Engine::finish_parameter(Pending& pending) {
  if (pending.collects_early) {
    if (const Tensor sum = dense_gradient(std::exchange(pending.node->leaf->gradient, {}))) pending.dense = sum;
  }
  run_hooks(pending);
  if (wanted_ != nullptr) return;
  const Gradient gradient = pending.dense ? std::exchange(pending.dense, {}).value() : std::move(pending.sparse);
  if (std::holds_alternative<std::monostate>(gradient)) return;
  pending.node->collect(gradient);
  PartialBackward::note_gradient_of(*pending.node->leaf);
  for (const auto& [id, hook] : std::map(pending.node->leaf->ready_hooks)) hook();
}

void Engine::run_op(Pending& pending) {
  Node& node = *pending.node;
  run_hooks(pending);
  if (node.sequence < boundary_) return;
  if (pending.dense && has_needed_input(node)) {
    require(node.derivative != nullptr, "backward: {} has released its saved values; ask the first pass to keep_graph",
            node.name);
    Backward backward(*this, pending.node, pending.wanted ? pending.dense : std::exchange(pending.dense, {}));
    const NoGrad on_tensors(NoGrad::is_active() || node.derivatives == Derivatives::first_only);
    node.derivative(backward);
    if (!options_.keep_graph && !options_.create_graph) node.derivative = nullptr;
  }
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    Pending* next = pending_input(node, input);
    if (next != nullptr && --next->users_left == 0 && next->node->leaf) finish_parameter(*next);
  }
}

Engine::Pending* Engine::pending_input(const Node& node, int input) {
  require(input >= 0 && input < std::ssize(node.inputs), "{}: its derivative refers to input {}, but it recorded {}",
          node.name, input, node.inputs.size());
  const auto found = pending_.find(node.inputs[input].get());
  return found != pending_.end() && found->second.needed ? &found->second : nullptr;
}

bool Engine::has_needed_input(const Node& node) {
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (pending_input(node, input) != nullptr) return true;
  }
  return false;
}

}  // namespace paddle_dp::autograd
