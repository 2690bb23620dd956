#include <vector>

#include "runtime/base/check.h"
#include "runtime/cpu/half.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/row_access.h"
#include "runtime/cpu/simd_registration.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/rows_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T>
void add_row(const T* __restrict row, T weight, bool is_first, T* __restrict sum, int64_t width) {
  if (is_first) {
    for (int64_t j = 0; j < width; ++j) sum[j] = weight * row[j];
  } else {
    for (int64_t j = 0; j < width; ++j) sum[j] += weight * row[j];
  }
}

template <class T>
void sum_groups(const SumRows& op, int64_t first, int64_t last) {
  const DType dtype = op.table.dtype();
  const bool half = is_half(dtype);
  const int64_t width = op.table.size(1);
  const int64_t bytes = width * size_of(dtype);
  const auto* rows = op.rows.data<int64_t>();
  const auto* offsets = op.offsets.data<int64_t>();
  const auto* table = op.table.data<std::byte>();
  const T* weights = op.weights.data<T>();
  std::vector<float> wide(half ? 2 * width : 0);  // One row, then the sum.
  for (int64_t group = first; group < last; ++group) {
    std::byte* output = op.output.data<std::byte>() + group * bytes;
    auto* sum = static_cast<T*>(half ? static_cast<void*>(wide.data() + width) : output);
    if (offsets[group] == offsets[group + 1]) std::fill_n(sum, width, 0);
    for (int64_t i = offsets[group]; i < offsets[group + 1]; ++i) {
      if (i + rows_ahead < offsets[last]) prefetch_row(table + rows[i + rows_ahead] * bytes, bytes);
      const void* row = table + rows[i] * bytes;
      if (half) widen(dtype, std::exchange(row, wide.data()), wide.data(), width);
      add_row(static_cast<const T*>(row), weights ? weights[i] : T{1}, i == offsets[group], sum, width);
    }
    if (half) narrow(dtype, wide.data() + width, output, width);
  }
}

void sum_rows(const SumRows& op, const Stream& /*stream*/) {
  const int64_t length = std::ssize(checked_rows(op.rows, op.table.size(0)));
  const auto offsets = op.offsets.values<const int64_t>();
  require(offsets.front() == 0 && offsets.back() == length && std::is_sorted(offsets.begin(), offsets.end()),
          "offsets must ascend from 0 to the number of ids, {}; these run from {} to {}", length, offsets.front(),
          offsets.back());
  const auto sum = op.table.dtype() == float64 ? sum_groups<double> : sum_groups<float>;
  parallel_for(op.output.size(0), op.table.size(1), [&](int64_t first, int64_t last) { sum(op, first, last); });
}

void register_rows_kernels() { KernelRegistration(DeviceKind::cpu, sum_rows); }

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_rows_kernels)
#endif
