#pragma once

#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

// One time step of an LSTM. All tensors are contiguous, not empty, and all float32 or all float64. Gates are
// [batch, 4 * width], in the order input, forget, candidate, output; the others are [batch, width].
namespace paddle_dp {

/// On entry `gates` holds the previous hidden state's terms, and on return the activated gates, which the gradient
/// needs.
struct LstmCell {
  static constexpr std::string_view name = "lstm_cell";
  Tensor input_terms, previous_cell, gates, cell, hidden;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input_terms), reads(self.previous_cell), writes(self.gates), writes(self.cell), writes(self.hidden);
  }
};

/// Gives the gradients of the gates before their activation, and turns `cell_gradient` into the previous cell's.
struct LstmCellGradient {
  static constexpr std::string_view name = "lstm_cell_gradient";
  Tensor gates, previous_cell, cell, hidden_gradient, cell_gradient, gate_gradients;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.gates), reads(self.previous_cell), reads(self.cell), reads(self.hidden_gradient);
    writes(self.cell_gradient), writes(self.gate_gradients);
  }
};

// The arithmetic of one unit. `gates` and `terms` point at its input gate; its other gates lie `width` apart.

template <class T>
PADDLE_DP_PORTABLE void activate_lstm_gates(const T* terms, T* gates, int64_t width) {
  const T input = math::sigmoid(gates[0] + terms[0]);
  const T forget = math::sigmoid(gates[width] + terms[width]);
  const T candidate = math::tanh(gates[2 * width] + terms[2 * width]);
  const T output = math::sigmoid(gates[3 * width] + terms[3 * width]);
  gates[0] = input, gates[width] = forget, gates[2 * width] = candidate, gates[3 * width] = output;
}

template <class T>
PADDLE_DP_PORTABLE void advance_lstm_unit(const T* gates, int64_t width, T previous_cell, T& cell, T& hidden) {
  const T state = cell = gates[width] * previous_cell + gates[0] * gates[2 * width];
  hidden = gates[3 * width] * math::tanh(state);
}

template <class T>
PADDLE_DP_PORTABLE void lstm_unit_gradient(const T* gates, T* gate_gradients, int64_t width, T previous_cell, T cell,
                                           T hidden_gradient, T& cell_gradient) {
  const T input = gates[0];
  const T forget = gates[width];
  const T candidate = gates[2 * width];
  const T output = gates[3 * width];
  const T squashed = math::tanh(cell);
  const T total = cell_gradient + hidden_gradient * output * (1 - squashed * squashed);
  gate_gradients[0] = total * candidate * input * (1 - input);
  gate_gradients[width] = total * previous_cell * forget * (1 - forget);
  gate_gradients[2 * width] = total * input * (1 - candidate * candidate);
  gate_gradients[3 * width] = hidden_gradient * squashed * output * (1 - output);
  cell_gradient = total * forget;
}

}  // namespace paddle_dp
