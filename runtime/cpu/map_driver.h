#pragma once

#include <span>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Applies one function to `count` adjacent elements of its compute type.
using MapLoop = void (*)(const void* function, const void* const* inputs, void* output, int64_t count);

/// Runs `loop` over tensors of any strides and types, by gathering and converting blocks that fit the first-level
/// cache. So a function is compiled for three types only.
void run_map(MapLoop loop, const void* function, DType compute_type, std::span<const Tensor> inputs,
             const Tensor& output);

}  // namespace paddle_dp
