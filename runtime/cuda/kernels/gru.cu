#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/gru.h"

namespace paddle_dp::cuda {
namespace {

template <class T>
struct AdvanceGru {
  GruUnits<T> units;
  Divisor width;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t row = i / width, j = i % width;
    units.activate_gate(row, j);
    units.activate_gate(row, width + j);
    units.advance(row, j);
  }
};

template <class T>
void gru_cell(const GruCell& op, const Stream& stream) {
  for_each(op.hidden.numel(), AdvanceGru<T>{GruUnits<T>(op), op.hidden.size(1)}, stream);
}

template <class T>
struct StepGruBack {
  GruUnitGradients<T> units;
  Divisor width;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const { units.step_back(i / width, i % width); }
};

template <class T>
void gru_cell_gradient(const GruCellGradient& op, const Stream& stream) {
  for_each(op.carried.numel(), StepGruBack<T>{GruUnitGradients<T>(op), op.carried.size(1)}, stream);
}

const KernelRegistration gru_kernels[] = {PADDLE_DP_GPU_KERNEL(GruCell, gru_cell),
                                          PADDLE_DP_GPU_KERNEL(GruCellGradient, gru_cell_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
