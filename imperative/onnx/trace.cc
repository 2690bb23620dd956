#include "imperative/onnx/trace.h"

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp::onnx {
namespace {

// A larger result of constants, such as a mask, stays a computation in the file.
constexpr int64_t most_folded_elements = 1 << 12;

}  // namespace

TensorKey::TensorKey(const Tensor& tensor) : storage_(TensorAccess::storage(tensor)) {
  std::vector<int64_t> layout(tensor.shape().begin(), tensor.shape().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  fields_ = {TensorAccess::storage(tensor).get(), TensorAccess::place(tensor), tensor.dtype(), std::move(layout)};
}

void Trace::attach(const Tensor& tensor, int value, int memory) {
  TracedValue& traced = run.values[value];
  traced.shape = tensor.shape();
  traced.dtype = tensor.dtype();
  if (traced.is_constant() || (!traced.depends_on_inputs && tensor.numel() <= most_folded_elements))
    traced.tensor = tensor;
  bindings_[TensorKey(tensor)] = {value, memory};
  sharers_.emplace(memory, tensor);
}

Tensor Trace::add_input(const Tensor& example) {
  run.inputs.push_back(static_cast<int>(run.values.size()));
  run.values.push_back({.depends_on_inputs = true});
  return bind(example, run.inputs.back());
}

int Trace::value_of(const Tensor& tensor) {
  if (const auto known = bindings_.find(TensorKey(tensor)); known != bindings_.end()) return known->second.value;
  const auto value = static_cast<int>(run.values.size());
  run.values.emplace_back();
  attach(tensor, value, value);
  return value;
}

std::vector<int> Trace::add(Node node) {
  const bool depends = std::ranges::any_of(
      node.inputs, [&](int input) { return input != absent && run.values[input].depends_on_inputs; });
  for (int& output : node.outputs) {
    output = static_cast<int>(run.values.size());
    run.values.push_back({.node = static_cast<int>(run.nodes.size()), .depends_on_inputs = depends});
  }
  return run.nodes.emplace_back(std::move(node)).outputs;
}

Tensor Trace::bind(const Tensor& result, int value) {
  if (run.values[value].shape) value = add({"Identity", {value}, {}, {absent}, "a copy"})[0];
  Tensor handle = TensorAccess::with_own_storage(result);
  attach(handle, value, value);
  return handle;
}

Tensor Trace::bind_view(const Tensor& view, const Tensor& source, Value value) {
  Tensor handle = TensorAccess::with_own_storage(view);
  attach(handle, value.number, bindings_.at(TensorKey(source)).memory);
  return handle;
}

Tensor Trace::reshape(const Tensor& x, const Shape& shape) {
  Mapping graph("reshape");
  const Tensor view = x.reshape(shape);
  return bind_view(view, x, graph.add("Reshape", {x, view.shape()}));
}

Tensor Trace::slice(const Tensor& x, int axis, int64_t start, int64_t length, int64_t step) {
  Mapping graph("slice");
  const Tensor view = x.slice(axis, start, length, step);
  const int64_t end = start + (length > 0 ? (length - 1) * step + 1 : 0);
  const Shape last{start < 0 && end == 0 ? INT64_MAX : end};
  return bind_view(view, x, graph.add("Slice", {x, Shape{start}, last, Shape{x.shape().axis(axis)}, Shape{step}}));
}

Tensor Trace::permute(const Tensor& x, const Shape& order) {
  Mapping graph("permute");
  const Tensor view = x.permute(order);
  Shape axes;
  for (const int64_t axis : order) axes.push_back(order.axis(axis));
  const Value moved =
      std::ranges::is_sorted(axes) ? graph.add("Identity", {x}) : graph.add("Transpose", {x}, {{"perm", axes}});
  return bind_view(view, x, moved);
}

Tensor Trace::broadcast_to(const Tensor& x, const Shape& shape) {
  Mapping graph("broadcast_to");
  return bind_view(x.broadcast_to(shape), x, graph.add("Expand", {x, shape}));
}

bool Trace::is_computed(const Tensor& tensor) const {
  const auto known = bindings_.find(TensorKey(tensor));
  return known != bindings_.end() && run.values[known->second.value].depends_on_inputs;
}

std::string Trace::describe(const Tensor& tensor) const {
  const int node = run.values[bindings_.at(TensorKey(tensor)).memory].node;
  return node == absent ? fmt::format("{}, of an input", tensor)
                        : fmt::format("{}, from {}", tensor, run.nodes[node].op);
}

void Trace::forget(const Tensor& tensor) {
  const auto known = bindings_.find(TensorKey(tensor));
  if (known == bindings_.end()) return;
  const Pause pause;
  const auto [first, last] = sharers_.equal_range(known->second.memory);
  for (auto sharer = first; sharer != last; ++sharer) {
    Tensor& kept = run.values[bindings_.extract(sharer->second).mapped().value].tensor;
    if (kept) kept = kept.clone();
  }
  sharers_.erase(first, last);
}

void Trace::copy(const Tensor& destination, const Tensor& source) {
  Mapping graph("a copy");
  const auto known = bindings_.find(TensorKey(destination));
  const bool is_new = known == bindings_.end();
  // `to_vector` and `item` copy into memory that is not the library's.
  const bool leaves_tensors = is_new && destination && TensorAccess::storage(destination)->allocator == nullptr;
  if (source && leaves_tensors && is_computed(source)) before_host_access(source);
  if (!source || leaves_tensors) return destination.copy_from(source);
  const bool has_views = !is_new && sharers_.count(known->second.memory) > 1;
  if (has_views && (is_computed(source) || is_computed(destination)))
    fail("export: {} is written in place, while views of its memory exist. Use concat, pad, where or scatter",
         destination);
  const Value value = graph.add("Expand", {graph.cast(source, destination.dtype()), destination.shape()});
  forget(destination);
  destination.copy_from(source);
  if (!has_views) attach(destination, value.number, value.number);
}

void Trace::before_launch(std::string_view primitive, std::span<const detail::Operand> operands) {
  for (const detail::Operand& operand : operands) {
    if (is_computed(*operand.tensor))
      fail("export: the kernel '{}' {} {}, but no op gives an onnx::Mapping for it", primitive,
           operand.written ? "overwrites" : "reads", describe(*operand.tensor));
    if (operand.written) forget(*operand.tensor);
  }
}

void Trace::before_host_access(const Tensor& tensor) {
  if (is_computed(tensor))
    fail(
        "export: {}, is read on the host, as by item, to_vector or values. The file would keep what followed from this "
        "one value. Compute with ops such as where, or give your op an onnx::Mapping",
        describe(tensor));
  forget(tensor);
}

}  // namespace paddle_dp::onnx
