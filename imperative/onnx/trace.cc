#include "imperative/onnx/trace.h"

#include "imperative/onnx/refusal.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp::onnx {
namespace {

// A larger result of constants, such as a mask, stays a computation in the file.
constexpr int64_t most_folded_elements = 1 << 12;

[[noreturn]] void refuse_write(const Tensor& tensor) {
  fail<Refusal>(
      "export: the memory of {} is written in place, through another view or by a kernel. Use concat, pad, where or "
      "scatter",
      tensor);
}

}  // namespace

TensorKey::TensorKey(const Tensor& tensor) : storage_(TensorAccess::storage(tensor)) {
  std::vector<int64_t> layout(tensor.shape().begin(), tensor.shape().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  fields_ = {TensorAccess::storage(tensor).get(), TensorAccess::place(tensor), tensor.dtype(), std::move(layout)};
}

Trace::Memory& Trace::memory_of(const Tensor& tensor) { return memories_[TensorAccess::memory_of(tensor)]; }

void Trace::attach(const Tensor& tensor, int value) {
  TracedValue& traced = run.values[value];
  Memory& memory = memory_of(tensor);
  traced.shape = tensor.shape();
  traced.dtype = tensor.dtype();
  if (traced.is_constant() || (!traced.depends_on_inputs && tensor.numel() <= most_folded_elements)) {
    const Pause pause;
    traced.tensor = memory.was_written ? tensor.clone() : tensor;  // The next run may write it again.
  }
  if (traced.depends_on_inputs && memory.computed_by.empty())
    memory.computed_by = traced.node == absent ? "an input" : run.nodes[traced.node].op;
  values_of_tensors_[memory.known.emplace_back(tensor)] = value;
}

Tensor Trace::add_input(const Tensor& example) {
  run.inputs.push_back(static_cast<int>(run.values.size()));
  run.values.push_back({.depends_on_inputs = true});
  return bind(example, run.inputs.back());
}

int Trace::value_of(const Tensor& tensor) {
  if (const auto known = values_of_tensors_.find(TensorKey(tensor)); known != values_of_tensors_.end())
    return known->second;
  if (is_computed(tensor)) refuse_write(tensor);
  const auto value = static_cast<int>(run.values.size());
  run.values.emplace_back();
  attach(tensor, value);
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
  attach(handle, value);
  return handle;
}

Tensor Trace::reshape(const Tensor& x, const Shape& shape) {
  Mapping graph("reshape");
  const Tensor view = x.reshape(shape);
  return graph.gives(view, graph.add("Reshape", {x, view.shape()}));
}

Tensor Trace::slice(const Tensor& x, int axis, int64_t start, int64_t length, int64_t step) {
  Mapping graph("slice");
  const Tensor view = x.slice(axis, start, length, step);
  const int64_t first = start < 0 ? start + x.size(axis) : start;
  const int64_t end = first + (length > 0 ? (length - 1) * step + 1 : 0);
  return graph.gives(view, graph.add("Slice", {x, Shape{first}, Shape{end}, Shape{x.shape().axis(axis)}, Shape{step}}));
}

Tensor Trace::permute(const Tensor& x, const Shape& order) {
  Mapping graph("permute");
  const Tensor view = x.permute(order);
  Shape axes;
  for (const int64_t axis : order) axes.push_back(order.axis(axis));
  const Value moved =
      std::ranges::is_sorted(axes) ? graph.add("Identity", {x}) : graph.add("Transpose", {x}, {{"perm", axes}});
  return graph.gives(view, moved);
}

Tensor Trace::broadcast_to(const Tensor& x, const Shape& shape) {
  Mapping graph("broadcast_to");
  return graph.gives(x.broadcast_to(shape), graph.add("Expand", {x, shape}));
}

bool Trace::is_computed(const Tensor& tensor) {
  const auto known = values_of_tensors_.find(TensorKey(tensor));
  if (known != values_of_tensors_.end()) return run.values[known->second].depends_on_inputs;
  return tensor && !memory_of(tensor).computed_by.empty();
}

void Trace::forget(const Tensor& tensor) {
  const Pause pause;
  Memory& memory = memory_of(tensor);
  memory.was_written = true;
  for (const TensorKey& key : std::exchange(memory.known, {})) {
    Tensor& kept = run.values[values_of_tensors_.extract(key).mapped()].tensor;
    if (kept) kept = kept.clone();
  }
}

void Trace::copy(const Tensor& destination, const Tensor& source) {
  Mapping graph("a copy");
  // `to_vector` and `item` copy into memory that is not the library's.
  const bool leaves_tensors = destination && TensorAccess::storage(destination)->allocator == nullptr &&
                              !values_of_tensors_.contains(TensorKey(destination));
  if (source && leaves_tensors && is_computed(source)) before_host_access(source);
  if (!source || !destination) return destination.copy_from(source);
  const Value value = graph.add("Expand", {graph.cast(source, destination.dtype()), destination.shape()});
  forget(destination);
  destination.copy_from(source);
  if (!leaves_tensors) attach(destination, value.number);
}

void Trace::before_launch(std::string_view primitive, std::span<const detail::Operand> operands) {
  for (const auto& [tensor, is_written] : operands) {
    if (is_written && is_computed(*tensor)) refuse_write(*tensor);
    if (is_computed(*tensor))
      fail<Refusal>("export: the kernel '{}' reads {}, from {}, but no op gives an onnx::Mapping for it", primitive,
                    *tensor, memory_of(*tensor).computed_by);
    if (is_written && *tensor) forget(*tensor);
  }
}

void Trace::before_host_access(const Tensor& tensor) {
  if (is_computed(tensor))
    fail<Refusal>(
        "export: {}, from {}, is read on the host, as by item, to_vector or values. The file would keep what followed "
        "from this one value. Compute with ops such as where, or give your op an onnx::Mapping",
        tensor, memory_of(tensor).computed_by);
  forget(tensor);
}

}  // namespace paddle_dp::onnx
