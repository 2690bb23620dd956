#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/lstm.h"

namespace paddle_dp::cuda {
namespace {

PADDLE_DP_PORTABLE int64_t input_gate_of(int64_t unit, const Divisor& width) {
  return unit / width * 4 * width + unit % width;
}

template <class T>
struct LstmUnits {
  const T *terms, *previous_cell;
  T *gates, *cell, *hidden;
  Divisor width;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t gate = input_gate_of(i, width);
    activate_lstm_gates(terms + gate, gates + gate, width);
    advance_lstm_unit(gates + gate, width, previous_cell[i], cell[i], hidden[i]);
  }
};

template <class T>
void lstm_cell(const LstmCell& op, const Stream& stream) {
  const LstmUnits<T> units{op.input_terms.data<T>(), op.previous_cell.data<T>(), op.gates.data<T>(),
                           op.cell.data<T>(),        op.hidden.data<T>(),        op.cell.size(1)};
  for_each(op.cell.numel(), units, stream);
}

template <class T>
struct LstmUnitGradients {
  const T *gates, *previous_cell, *cell, *hidden_gradient;
  T *cell_gradient, *gate_gradients;
  Divisor width;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t gate = input_gate_of(i, width);
    lstm_unit_gradient(gates + gate, gate_gradients + gate, width, previous_cell[i], cell[i], hidden_gradient[i],
                       cell_gradient[i]);
  }
};

template <class T>
void lstm_cell_gradient(const LstmCellGradient& op, const Stream& stream) {
  const LstmUnitGradients<T> units{
      op.gates.data<T>(),         op.previous_cell.data<T>(),  op.cell.data<T>(), op.hidden_gradient.data<T>(),
      op.cell_gradient.data<T>(), op.gate_gradients.data<T>(), op.cell.size(1)};
  for_each(op.cell.numel(), units, stream);
}

const KernelRegistration lstm_kernels[] = {PADDLE_DP_GPU_KERNEL(LstmCell, lstm_cell),
                                           PADDLE_DP_GPU_KERNEL(LstmCellGradient, lstm_cell_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
