#pragma once

#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

// One time step of a GRU. All tensors are contiguous, not empty, and all float32 or all float64. Terms and gates are
// [batch, 3 * width], in the order reset, update, candidate; the others are [batch, width].
namespace paddle_dp {

/// On entry `gates` holds the previous hidden state's terms, without their `bias`[3 * width]. On return it holds what
/// the gradient needs: the two activated gates, and the candidate's term with its bias.
struct GruCell {
  static constexpr std::string_view name = "gru_cell";
  Tensor input_terms, bias, previous, gates, candidate, hidden;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input_terms), reads(self.bias), reads(self.previous);
    writes(self.gates), writes(self.candidate), writes(self.hidden);
  }
};

/// The hidden state's gradient is the sum of three: `from_output`, `from_terms` of the next step, and `carried`, which
/// has come past that step's update gate. `carried` then becomes the previous state's.
struct GruCellGradient {
  static constexpr std::string_view name = "gru_cell_gradient";
  Tensor gates, candidate, previous, from_output, from_terms, carried, input_term_gradients, hidden_term_gradients;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.gates), reads(self.candidate), reads(self.previous), reads(self.from_output), reads(self.from_terms);
    writes(self.carried), writes(self.input_term_gradients), writes(self.hidden_term_gradients);
  }
};

// The arithmetic of unit `j` of the sample `row`.

template <class T>
struct GruUnits {
  explicit GruUnits(const GruCell& op)
      : terms(op.input_terms.data<T>()),
        bias(op.bias.data<T>()),
        previous(op.previous.data<T>()),
        gates(op.gates.data<T>()),
        candidate(op.candidate.data<T>()),
        hidden(op.hidden.data<T>()),
        width(op.hidden.size(1)) {}

  /// For `j` below twice the width.
  PADDLE_DP_PORTABLE void activate_gate(int64_t row, int64_t j) const {
    const int64_t at = 3 * row * width + j;
    gates[at] = math::sigmoid(terms[at] + (gates[at] + bias[j]));
  }

  PADDLE_DP_PORTABLE void advance(int64_t row, int64_t j) const {
    const int64_t unit = row * width + j, reset = 3 * row * width + j, own = reset + 2 * width;
    const T own_term = gates[own] += bias[2 * width + j];
    const T proposed = candidate[unit] = math::tanh(terms[own] + gates[reset] * own_term);
    hidden[unit] = proposed + gates[reset + width] * (previous[unit] - proposed);
  }

  const T *terms, *bias, *previous;
  T *gates, *candidate, *hidden;
  int64_t width;
};

template <class T>
struct GruUnitGradients {
  explicit GruUnitGradients(const GruCellGradient& op)
      : gates(op.gates.data<T>()),
        candidate(op.candidate.data<T>()),
        previous(op.previous.data<T>()),
        from_output(op.from_output.data<T>()),
        from_terms(op.from_terms.data<T>()),
        carried(op.carried.data<T>()),
        of_input(op.input_term_gradients.data<T>()),
        of_hidden(op.hidden_term_gradients.data<T>()),
        width(op.carried.size(1)) {}

  PADDLE_DP_PORTABLE void step_back(int64_t row, int64_t j) const {
    const int64_t unit = row * width + j, at = 3 * row * width + j;
    const T reset = gates[at], update = gates[at + width], own_term = gates[at + 2 * width], proposed = candidate[unit];
    const T total = from_output[unit] + from_terms[unit] + carried[unit];
    const T of_candidate = total * (1 - update) * (1 - proposed * proposed);
    of_input[at] = of_hidden[at] = of_candidate * own_term * reset * (1 - reset);
    of_input[at + width] = of_hidden[at + width] = total * (previous[unit] - proposed) * update * (1 - update);
    of_input[at + 2 * width] = of_candidate;
    of_hidden[at + 2 * width] = of_candidate * reset;
    carried[unit] = total * update;
  }

  const T *gates, *candidate, *previous, *from_output, *from_terms;
  T *carried, *of_input, *of_hidden;
  int64_t width;
};

}  // namespace paddle_dp
