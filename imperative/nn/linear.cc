#include <paddle_dp/fused.h>
#include <paddle_dp/nn/linear.h>

#include "imperative/nn/initial_weights.h"
#include "imperative/nn/module_parts.h"
#include "imperative/ops/products.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

const LinearParts* adapter_of(const Linear& layer) {
  const LinearParts& parts = *ModuleAccess::parts(layer).linear;
  return parts.down ? &parts : nullptr;
}

// It takes memory only while the file is written.
Tensor merged_for_export(onnx::Mapping& graph, const LinearParts& adapter) {
  return graph.derived(adapter.up.value(), [&] { return adapter.merged_weight(); });
}

// The scale goes where the values are fewest.
Variable adapted(const Variable& product, const Variable& x, const LinearParts& adapter, const Variable& up,
                 Activation activation) {
  const Variable thin = linear(x, adapter.down);
  const Variable sum = product + linear(adapter.scale == 1 ? thin : thin * adapter.scale, up);
  return activation == Activation::relu ? relu(sum) : sum;
}

}  // namespace

Linear::Linear(int64_t inputs, int64_t outputs, Generator& rng, const LinearOptions& options)
    : activation_(options.activation) {
  weight = add_parameter("weight", uniform_for_fan_in(rng, {outputs, inputs}, inputs));
  if (options.bias) bias = add_parameter("bias", uniform_for_fan_in(rng, {outputs}, inputs));
  ModuleAccess::parts(*this).linear = {weight};
}

Variable Linear::operator()(const Variable& x) const {
  const LinearParts* adapter = adapter_of(*this);
  if (adapter == nullptr) return linear(x, weight, bias, activation_);
  if (onnx::Mapping graph{"linear"})
    return graph.gives((*this)(x),
                       add_linear(graph, x, merged_for_export(graph, *adapter), bias, activation_ == Activation::relu));
  return adapted(linear(x, weight, bias), x, *adapter, adapter->up, activation_);
}

Variable Linear::activated(const Variable& x, Variable (*activation)(const Variable&)) const {
  if (adapter_of(*this) != nullptr || activation_ != Activation::none) return activation((*this)(x));
  return activated_linear(x, weight, bias, activation);
}

Variable Linear::some_outputs(const Variable& x, int64_t first, int64_t count) const {
  const auto rows_of = [&](const Variable& parameter) {
    return parameter ? slice(is_stored_narrow(parameter) ? autocast(parameter) : parameter, 0, first, count)
                     : parameter;
  };
  const LinearParts* adapter = adapter_of(*this);
  if (adapter == nullptr) return linear(x, rows_of(weight), rows_of(bias), activation_);
  if (onnx::Mapping graph{"linear"}) {
    const Variable merged = rows_of(merged_for_export(graph, *adapter));
    return graph.gives(some_outputs(x, first, count),
                       add_linear(graph, x, merged, rows_of(bias), activation_ == Activation::relu));
  }
  return adapted(linear(x, rows_of(weight), rows_of(bias)), x, *adapter, rows_of(adapter->up), activation_);
}

}  // namespace paddle_dp::nn
