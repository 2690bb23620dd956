#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/kernels/gru.h"
#include "runtime/kernels/lstm.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/recurrent_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T>
void lstm_cell(const LstmCell& op) {
  const int64_t width = op.cell.size(1);
  for (int64_t at = 0; at < op.cell.numel(); at += width) {
    const T* terms = op.input_terms.data<T>() + 4 * at;
    const T* previous = op.previous_cell.data<T>() + at;
    T* gates = op.gates.data<T>() + 4 * at;
    T* cell = op.cell.data<T>() + at;
    T* hidden = op.hidden.data<T>() + at;
    // In one loop, the chain of dependent operations would be too long for its turns to overlap.
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) activate_lstm_gates(terms + j, gates + j, width);
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) advance_lstm_unit(gates + j, width, previous[j], cell[j], hidden[j]);
  }
}

template <class T>
void lstm_cell_gradient(const LstmCellGradient& op) {
  const int64_t width = op.cell.size(1);
  for (int64_t at = 0; at < op.cell.numel(); at += width) {
    const T* gates = op.gates.data<T>() + 4 * at;
    const T* previous = op.previous_cell.data<T>() + at;
    const T* cell = op.cell.data<T>() + at;
    const T* hidden_gradient = op.hidden_gradient.data<T>() + at;
    T* cell_gradient = op.cell_gradient.data<T>() + at;
    T* results = op.gate_gradients.data<T>() + 4 * at;
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) {
      lstm_unit_gradient(gates + j, results + j, width, previous[j], cell[j], hidden_gradient[j], cell_gradient[j]);
    }
  }
}

template <class T>
void gru_cell(const GruCell& op) {
  const GruUnits<T> units(op);
  for (int64_t row = 0; row < op.hidden.size(0); ++row) {
#pragma omp simd
    for (int64_t j = 0; j < 2 * units.width; ++j) units.activate_gate(row, j);
#pragma omp simd
    for (int64_t j = 0; j < units.width; ++j) units.advance(row, j);
  }
}

template <class T>
void gru_cell_gradient(const GruCellGradient& op) {
  const GruUnitGradients<T> units(op);
  for (int64_t row = 0; row < op.carried.size(0); ++row) {
#pragma omp simd
    for (int64_t j = 0; j < units.width; ++j) units.step_back(row, j);
  }
}

void register_recurrent_kernels() {
  PADDLE_DP_FLOATING_KERNEL(GruCell, gru_cell);
  PADDLE_DP_FLOATING_KERNEL(GruCellGradient, gru_cell_gradient);
  PADDLE_DP_FLOATING_KERNEL(LstmCell, lstm_cell);
  PADDLE_DP_FLOATING_KERNEL(LstmCellGradient, lstm_cell_gradient);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_recurrent_kernels)
#endif
