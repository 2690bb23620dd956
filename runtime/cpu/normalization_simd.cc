#include <vector>

#include "runtime/cpu/column_loop.h"
#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"
#include "runtime/kernels/normalization.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/normalization_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T, class Term>
HWY_INLINE T mean_of(int64_t count, const Term& term) {
  return static_cast<T>(long_sum_of<T, double>(count, term)) / static_cast<T>(count);
}

template <class T>
HWY_FLATTEN void normalise_rows(const LayerNorm& op, int64_t first, int64_t last) {
  const int64_t width = op.input.size(1);
  const T* weight = op.weight.data<T>();
  const T* bias = op.bias.data<T>();
  T* means = op.means.data<T>();
  for (int64_t row = first; row < last; ++row) {
    const T* x = op.input.data<T>() + row * width;
    if (op.branch) {
      const T* branch = op.branch.data<T>() + row * width;
      T* __restrict sum = op.sum.data<T>() + row * width;
      for (int64_t j = 0; j < width; ++j) sum[j] = x[j] + branch[j];
      x = op.sum.data<T>() + row * width;
    }
    T* __restrict y = op.output.data<T>() + row * width;
    T mean = 0;
    T remainder = 0;
    if (means != nullptr) {
      means[2 * row] = mean = mean_of<T>(width, [&](int64_t j) { return x[j]; });
      means[2 * row + 1] = remainder = mean_of<T>(width, [&](int64_t j) { return x[j] - mean; });
    }
    const auto centred = [&](int64_t j) { return (x[j] - mean) - remainder; };
    const T variance = mean_of<T>(width, [&](int64_t j) { return centred(j) * centred(j); });
    const T inverse = op.inverse_deviations.data<T>()[row] = 1 / std::sqrt(variance + static_cast<T>(op.epsilon));
    if (bias != nullptr) {
      for (int64_t j = 0; j < width; ++j) y[j] = centred(j) * inverse * weight[j] + bias[j];
    } else {
      for (int64_t j = 0; j < width; ++j) y[j] = centred(j) * inverse * weight[j];
    }
  }
}

template <class T>
void layer_norm(const LayerNorm& op) {
  parallel_for(op.input.size(0), op.input.size(1),
               [&](int64_t first, int64_t last) { normalise_rows<T>(op, first, last); });
}

// Leaves in the parameters' gradients the sums over these rows alone.
template <class T>
HWY_FLATTEN void gradients_of_rows(const LayerNormGradient& op, int64_t first, int64_t last) {
  const int64_t width = op.input.size(1);
  const T* weight = op.weight.data<T>();
  const T* means = op.means.data<T>();
  T* __restrict weight_gradient = op.weight_gradient.data<T>();
  T* __restrict bias_gradient = op.bias_gradient.data<T>();
  std::fill_n(weight_gradient, width, 0);
  std::fill_n(bias_gradient, width, 0);
  for (int64_t row = first; row < last; ++row) {
    const T* x = op.input.data<T>() + row * width;
    const T* g = op.output_gradient.data<T>() + row * width;
    T* __restrict result = op.input_gradient.data<T>() + row * width;
    const T mean = means != nullptr ? means[2 * row] : 0;
    const T remainder = means != nullptr ? means[2 * row + 1] : 0;
    const T inverse = op.inverse_deviations.data<T>()[row];
    const auto normal = [&](int64_t j) { return ((x[j] - mean) - remainder) * inverse; };
    const T level = means != nullptr ? mean_of<T>(width, [&](int64_t j) { return g[j] * weight[j]; }) : 0;
    const T slope = mean_of<T>(width, [&](int64_t j) { return g[j] * weight[j] * normal(j); });
#pragma GCC ivdep
    for (int64_t j = 0; j < width; ++j) {
      result[j] = (g[j] * weight[j] - level - normal(j) * slope) * inverse;
      weight_gradient[j] += g[j] * normal(j);
      bias_gradient[j] += g[j];
    }
    if (!op.residual_gradient) continue;
    const T* residual = op.residual_gradient.data<T>() + row * width;
    for (int64_t j = 0; j < width; ++j) result[j] += residual[j];
  }
}

template <class T>
void layer_norm_gradient(const LayerNormGradient& op) {
  constexpr int64_t block = 256;  // Rows are added in blocks, to keep the error of a long sum small.
  const int64_t rows = op.input.size(0);
  const int64_t width = op.input.size(1);
  if (rows <= block) return gradients_of_rows<T>(op, 0, rows);
  std::vector<double> totals(2 * width);
  for (int64_t top = 0; top < rows; top += block) {
    gradients_of_rows<T>(op, top, std::min(top + block, rows));
    for (int64_t j = 0; j < width; ++j) totals[j] += op.weight_gradient.data<T>()[j];
    for (int64_t j = 0; j < width; ++j) totals[width + j] += op.bias_gradient.data<T>()[j];
  }
  std::copy_n(totals.data(), width, op.weight_gradient.data<T>());
  std::copy_n(totals.data() + width, width, op.bias_gradient.data<T>());
}

template <class T>
HWY_FLATTEN void sum_columns_of(const SummedMatrix<T> matrix, const T* factor) {
  if (factor == nullptr) return sum_columns(matrix, [](int64_t, int64_t, double gap) { return gap; });
  sum_columns(matrix, [=](int64_t at, int64_t, double) -> double { return factor[at]; });
}

template <class T>
void sum_matrices(const ColumnSums& op) {
  const int64_t rows = op.input.size(1);
  const int64_t columns = op.input.size(2);
  const Tensor input = op.input.to(dtype_of<T>());
  const Tensor factor = op.factor ? op.factor.to(dtype_of<T>()) : input;
  parallel_for(input.size(0), rows * columns, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      double* sums = op.sums.data<double>() + i * columns;
      const SummedMatrix<T> matrix{input.data<T>() + i * rows * columns,
                                   op.centres.data<double>() + i * columns,
                                   sums,
                                   sums + op.centres.numel(),
                                   rows,
                                   columns};
      sum_columns_of(matrix, op.factor ? factor.data<T>() + i * rows * columns : nullptr);
    }
  });
}

void column_sums(const ColumnSums& op, const Stream& /*stream*/) {
  op.input.dtype() == float64 ? sum_matrices<double>(op) : sum_matrices<float>(op);
}

// The rows [first, last), counted through all the matrices, of which they lie in one.
template <class T>
HWY_FLATTEN void transform_rows(const ColumnAffine& op, int64_t first, int64_t last) {
  const int64_t columns = op.input.size(2);
  const int64_t step = op.input.size(0) * columns;  // From one coefficient of a column to its next.
  const T* input = op.input.data<T>();
  const T* other = op.other.data<T>();
  T* output = op.output.data<T>();
  const T* coefficients = op.coefficients.data<T>() + first / op.input.size(1) * columns;
  const auto transform = [&](int64_t at, auto width, const auto& k) {
    std::array<T, width> y;
    for_lanes(width, [&](int64_t c) { y[c] = (input[at + c] - k(0, c)) * k(1, c) + k(2, c); });
    if (other != nullptr) for_lanes(width, [&](int64_t c) { y[c] += other[at + c] * k(3, c); });
    for_lanes(width, [&](int64_t c) { output[at + c] = y[c]; });
  };
  if (columns == 1) {
    const std::array<T, 4> k{coefficients[0], coefficients[step], coefficients[2 * step],
                             other != nullptr ? coefficients[3 * step] : 0};
    return for_channel_blocks(last - first, [&](int64_t row, auto width) {
      transform(first + row, width, [&](int which, int64_t /*lane*/) { return k[which]; });
    });
  }
  for (int64_t row = first; row < last; ++row) {
    for_channel_blocks(columns, [&](int64_t column, auto width) {
      transform(row * columns + column, width,
                [&](int which, int64_t lane) { return coefficients[which * step + column + lane]; });
    });
  }
}

template <class T>
void column_affine(const ColumnAffine& op) {
  const int64_t rows = op.input.size(1);
  parallel_for(op.input.size(0) * rows, op.input.size(2), [&](int64_t first, int64_t last) {
    while (first < last) {
      const int64_t end = std::min((first / rows + 1) * rows, last);
      transform_rows<T>(op, std::exchange(first, end), end);
    }
  });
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
