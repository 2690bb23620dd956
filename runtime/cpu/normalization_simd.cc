#include "runtime/cpu/channel_blocks.h"
#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"
#include "runtime/kernels/functions.h"
#include "runtime/kernels/normalization.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/normalization_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void normalise_rows(const LayerNorm& op, int64_t first, int64_t last) {
  const int64_t width = op.input.size(1);
  const T* weight = op.weight.data<T>();
  const T* bias = op.bias.data<T>();
  for (int64_t row = first; row < last; ++row) {
    const T* x = op.input.data<T>() + row * width;
    T* __restrict y = op.output.data<T>() + row * width;
    const T mean = sum_of<T>(width, [&](int64_t j) { return x[j]; }) / static_cast<T>(width);
    const T variance =
        sum_of<T>(width, [&](int64_t j) { return (x[j] - mean) * (x[j] - mean); }) / static_cast<T>(width);
    const T inverse = 1 / std::sqrt(variance + static_cast<T>(op.epsilon));
    for (int64_t j = 0; j < width; ++j) y[j] = (x[j] - mean) * inverse * weight[j] + bias[j];
    op.means.data<T>()[row] = mean;
    op.inverse_deviations.data<T>()[row] = inverse;
  }
}

template <class T>
void layer_norm(const LayerNorm& op) {
  parallel_for(op.input.size(0), op.input.size(1),
               [&](int64_t first, int64_t last) { normalise_rows<T>(op, first, last); });
}

template <class T>
HWY_FLATTEN void layer_norm_gradient(const LayerNormGradient& op) {
  const int64_t rows = op.input.size(0);
  const int64_t width = op.input.size(1);
  const T* weight = op.weight.data<T>();
  T* __restrict weight_gradient = op.weight_gradient.data<T>();
  T* __restrict bias_gradient = op.bias_gradient.data<T>();
  std::fill_n(weight_gradient, width, 0);
  std::fill_n(bias_gradient, width, 0);
  for (int64_t row = 0; row < rows; ++row) {
    const T* x = op.input.data<T>() + row * width;
    const T* g = op.output_gradient.data<T>() + row * width;
    T* __restrict result = op.input_gradient.data<T>() + row * width;
    const T mean = op.means.data<T>()[row];
    const T inverse = op.inverse_deviations.data<T>()[row];
    const auto normal = [&](int64_t j) { return (x[j] - mean) * inverse; };
    const T level = sum_of<T>(width, [&](int64_t j) { return g[j] * weight[j]; }) / static_cast<T>(width);
    const T slope = sum_of<T>(width, [&](int64_t j) { return g[j] * weight[j] * normal(j); }) / static_cast<T>(width);
#pragma GCC ivdep
    for (int64_t j = 0; j < width; ++j) {
      result[j] = (g[j] * weight[j] - level - normal(j) * slope) * inverse;
      weight_gradient[j] += g[j] * normal(j);
      bias_gradient[j] += g[j];
    }
  }
}

template <class T>
HWY_FLATTEN void sum_columns_of(const T* a, const T* b, int64_t rows, int64_t columns, double* sums) {
  constexpr int64_t rows_in_cache = 64;
  std::fill_n(sums, 2 * columns, 0);
  for (int64_t top = 0; top < rows; top += rows_in_cache) {
    for_channel_blocks(columns, [&](int64_t column, auto width) {
      std::array<double, width> plain{};
      std::array<double, width> products{};
      for (int64_t at = top * columns + column; at < std::min(top + rows_in_cache, rows) * columns; at += columns) {
        for_lanes(width, [&](int64_t c) {
          plain[c] += a[at + c];
          products[c] += static_cast<double>(a[at + c]) * b[at + c];
        });
      }
      for_lanes(width, [&](int64_t c) { sums[column + c] += plain[c], sums[columns + column + c] += products[c]; });
    });
  }
}

void column_sums(const ColumnSums& op, const Stream& /*stream*/) {
  auto* sums = op.sums.data<double>();
  if (op.a.dtype() == float64)
    return sum_columns_of(op.a.data<double>(), op.b.data<double>(), op.a.size(0), op.a.size(1), sums);
  sum_columns_of(op.a.to(float32).data<float>(), op.b.to(float32).data<float>(), op.a.size(0), op.a.size(1), sums);
}

template <class T>
HWY_FLATTEN void transform_rows(const ColumnAffine& op, int64_t first, int64_t last) {
  const int64_t columns = op.input.size(1);
  const T* input = op.input.data<T>();
  const T* other = op.other.data<T>();
  T* output = op.output.data<T>();
  const T* coefficients = op.coefficients.data<T>();
  const bool relu = op.relu;
  for (int64_t row = first; row < last; ++row) {
    for_channel_blocks(columns, [&](int64_t column, auto width) {
      const int64_t at = row * columns + column;
      const T* k = coefficients + column;
      std::array<T, width> y;
      for_lanes(width, [&](int64_t c) { y[c] = (input[at + c] - k[c]) * k[columns + c] + k[2 * columns + c]; });
      if (other != nullptr) for_lanes(width, [&](int64_t c) { y[c] += other[at + c] * k[3 * columns + c]; });
      if (relu) for_lanes(width, [&](int64_t c) { y[c] = fn::Relu{}.apply(y[c]); });
      for_lanes(width, [&](int64_t c) { output[at + c] = y[c]; });
    });
  }
}

template <class T>
void column_affine(const ColumnAffine& op) {
  parallel_for(op.input.size(0), op.input.size(1),
               [&](int64_t first, int64_t last) { transform_rows<T>(op, first, last); });
}

void register_normalization_kernels() {
  PADDLE_DP_FLOATING_KERNEL(LayerNorm, layer_norm);
  PADDLE_DP_FLOATING_KERNEL(LayerNormGradient, layer_norm_gradient);
  PADDLE_DP_FLOATING_KERNEL(ColumnAffine, column_affine);
  KernelRegistration(DeviceKind::cpu, column_sums);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_normalization_kernels)
#endif
