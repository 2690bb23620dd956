#pragma once

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// One GRU layer over time. `input_terms` is [length, batch, 3 * width] with the input's bias in, `weight` is
/// [3 * width, width], its `bias` [3 * width], and the initial state [batch, width]; all are float32 or all float64.
/// The result is [length + 1, batch, width]: the hidden states, the initial one first.
Variable gru_over_time(const Variable& input_terms, const Variable& weight, const Variable& bias,
                       const Variable& hidden);

}  // namespace paddle_dp
