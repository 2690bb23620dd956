#pragma once

#include "imperative/ops/attention_tiles.h"
#include "runtime/kernels/attention.h"

// Attention as one kernel of a GPU. Each function returns nothing if the caller should use tiles instead. Where 16-bit
// training on a GPU is the slower for that, it says why, once.
namespace paddle_dp {

/// Returns the primitive that it has launched. The inputs may have any strides.
std::optional<Attention> attend_fused(const AttentionRules& rules, const AttentionInputs& inputs);

std::optional<AttentionInputs> fused_attention_gradients(const Attention& forward, const Tensor& gradient);

}  // namespace paddle_dp
