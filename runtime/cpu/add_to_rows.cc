#include "runtime/cpu/half.h"
#include "runtime/cpu/parallel.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

template <class T>
void add_row(T* __restrict sum, const T* __restrict term, int64_t width) {
#pragma omp simd
  for (int64_t j = 0; j < width; ++j) sum[j] += term[j];
}

void add_half_row(DType dtype, uint16_t* sum, const uint16_t* term, int64_t width) {
  std::vector<float> wide(2 * width);
  widen(dtype, sum, wide.data(), width);
  widen(dtype, term, wide.data() + width, width);
  add_row(wide.data(), wide.data() + width, width);
  narrow(dtype, wide.data(), sum, width);
}

void add_to_rows(const AddToRows& op, const Stream& /*stream*/) {
  const int64_t width = op.table.size(1);
  const DType dtype = op.table.dtype();
  parallel_for(*op.count.data<int64_t>(), width, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t to = op.rows.data<int64_t>()[i] * width;
      const int64_t from = i * width;
      if (dtype == float32) add_row(op.table.data<float>() + to, op.values.data<float>() + from, width);
      if (dtype == float64) add_row(op.table.data<double>() + to, op.values.data<double>() + from, width);
      if (is_half(dtype)) add_half_row(dtype, op.table.data<uint16_t>() + to, op.values.data<uint16_t>() + from, width);
    }
  });
}

const KernelRegistration add_to_rows_kernel{DeviceKind::cpu, add_to_rows};

}  // namespace
}  // namespace paddle_dp
