#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Whether the tensor holds no NaN and no infinity. On a card, it waits for the answer.
bool is_finite(const Tensor& tensor);

}  // namespace paddle_dp
