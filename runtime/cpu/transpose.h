#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// If both are float32, and the copy transposes one matrix or a batch of them, does it in tiles and returns true.
bool try_transposing_copy(const Tensor& input, const Tensor& output);

}  // namespace paddle_dp
