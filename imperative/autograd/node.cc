#include "imperative/autograd/node.h"

#include <atomic>

#include <paddle_dp/ops.h>

#include "runtime/kernels/map.h"

namespace paddle_dp::autograd {

uint64_t next_sequence() {
  static std::atomic<uint64_t> counter = 1;
  return counter.fetch_add(1, std::memory_order_relaxed);
}

Node::Node(std::string_view op_name, const Tensor& value)
    : name(op_name), sequence(next_sequence()), shape(value.shape()), dtype(value.dtype()), device(value.device()) {}

Node::~Node() {
  // The outermost destructor on a thread drops the links that the nested ones hand it.
  thread_local std::vector<std::shared_ptr<Node>>* links_to_drop = nullptr;
  derivative = nullptr;  // First, while `inputs` still holds the nodes of its saved values.
  if (links_to_drop != nullptr) {
    std::move(inputs.begin(), inputs.end(), std::back_inserter(*links_to_drop));
    return;
  }
  links_to_drop = &inputs;
  while (!inputs.empty()) {
    const std::shared_ptr<Node> link = std::move(inputs.back());
    inputs.pop_back();
  }
  links_to_drop = nullptr;
}

Tensor Node::gradient_buffer() const {
  if (leaf && !leaf->buffer && leaf->provide_buffer) leaf->provide_buffer();
  return leaf ? leaf->buffer : Tensor{};
}

Tensor Node::room_for_gradient() const {
  const Tensor buffer = gradient_buffer();
  return buffer ? buffer : Tensor::empty(shape, dtype, device);
}

void Node::collect(const Gradient& gradient) const {
  leaf->merged = false;
  if (const auto* total = std::get_if<Tensor>(&leaf->gradient)) {
    return launch(Map<fn::Add>{{}, {*total, dense_gradient(gradient)}, *total});
  }
  leaf->gradient = add_gradients(leaf->gradient, gradient);
  if (leaf->sparse && !leaf->buffer && std::holds_alternative<SelectedRows>(leaf->gradient)) return;
  // What came down the tape may be shared with other parameters, so it is copied.
  const Tensor dense = dense_gradient(leaf->gradient);
  const Tensor room = room_for_gradient();
  if (room.address() != dense.address()) room.copy_from(dense);
  leaf->gradient = room;
}

Tensor dense_gradient(const Gradient& gradient) {
  if (const auto* sparse = std::get_if<SelectedRows>(&gradient)) return to_dense(*sparse);
  return std::holds_alternative<Tensor>(gradient) ? std::get<Tensor>(gradient) : Tensor{};
}

Gradient add_gradients(const Gradient& first, const Gradient& second) {
  if (std::holds_alternative<std::monostate>(first)) return second;
  if (std::holds_alternative<std::monostate>(second)) return first;
  const auto* a = std::get_if<SelectedRows>(&first);
  const auto* b = std::get_if<SelectedRows>(&second);
  if (a != nullptr && b != nullptr) {
    return SelectedRows{concat({a->rows, b->rows}, 0).value(), concat({a->value, b->value}, 0).value(), a->height};
  }
  const Tensor dense = dense_gradient(first);
  Tensor sum = Tensor::empty_like(dense);
  launch(Map<fn::Add>{{}, {dense, dense_gradient(second)}, sum});
  return sum;
}

const SelectedRows& merged_gradient(Leaf& leaf) {
  auto& sparse = std::get<SelectedRows>(leaf.gradient);
  if (!leaf.merged) sparse = merge_rows(sparse);
  leaf.merged = true;
  return sparse;
}

}  // namespace paddle_dp::autograd
