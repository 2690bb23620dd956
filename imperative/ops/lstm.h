#pragma once

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// One LSTM layer over time. `input_terms` is [length, batch, 4 * width] with the biases in, `weight` is
/// [4 * width, width], and the initial state [batch, width]; all are float32 or all float64.
/// The result is [2, length + 1, batch, width]: the hidden states and the cells, the initial ones first.
Variable lstm_over_time(const Variable& input_terms, const Variable& weight, const Variable& hidden,
                        const Variable& cell);

}  // namespace paddle_dp
