#pragma once

#include "imperative/onnx/sizes.h"

namespace paddle_dp::onnx {

/// Adds the nodes that make a tensor which the host has filled, and which differs between the runs: a few sizes, one
/// number in any shape, as from `Tensor::full`, or a count, as from `arange`. Gives nothing for any other.
std::optional<int> add_varying_constant(const std::vector<Tensor>& runs, GraphBuilder& builder, SizeRules& rules);

}  // namespace paddle_dp::onnx
