#include <array>
#include <cstring>

#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/onednn_matmul.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/row_access.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"
#include "runtime/kernels/functions.h"
#include "runtime/kernels/matmul.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/matmul_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

// Batches of small vector products, as embedding models have, would spend their time in a BLAS's set-up.
template <class T>
HWY_FLATTEN void multiply_thin(GemmSize size, MatrixRef<T> left, MatrixRef<T> right, T* __restrict output) {
  if (size.n == 1) {  // The transposed product has the same output, and long rows.
    std::swap(size.m, size.n);
    left = std::exchange(right, left.flipped()).flipped();
  }
  for (int64_t i = 0; i < size.m; ++i, output += size.n) {
    const T* row = left.first + i * left.row_step();
    const int64_t step = left.column_step();
    if (right.column_step() == 1) {
      for (int64_t j = 0; j < size.n; ++j) output[j] = row[0] * right.first[j];
      for (int64_t p = 1; p < size.k; ++p) {
        for (int64_t j = 0; j < size.n; ++j) output[j] += row[p * step] * right.first[p * right.row_step() + j];
      }
      continue;
    }
    for (int64_t j = 0; j < size.n; ++j) {
      const T* column = right.first + j * right.column_step();
      output[j] = step == 1 ? sum_of<T>(size.k, [&](int64_t p) { return row[p] * column[p]; })
                            : sum_of<T>(size.k, [&](int64_t p) { return row[p * step] * column[p]; });
    }
  }
}

template <class T>
void finish_rows(T* __restrict output, int64_t rows, int64_t columns, const T* __restrict bias, bool relu) {
  for (int64_t i = 0; i < rows; ++i, output += columns) {
    for (int64_t j = 0; bias != nullptr && j < columns; ++j) output[j] += bias[j];
    for (int64_t j = 0; relu && j < columns; ++j) output[j] = fn::Relu{}.apply(output[j]);
  }
}

template <class T>
void matmul(const Matmul& op) {
  const GemmSize size{op.output.size(1), op.output.size(2), op.left.size(2)};
  const int64_t work = size.m * size.n * size.k;
  const bool thin = std::min({size.m, size.n, size.k}) == 1 && work <= 4096;
  const MatrixLayout left(op.left);
  const MatrixLayout right(op.right);
  const auto multiply = [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      const MatrixRef<T> a{op.left.data<T>() + i * op.left.strides()[0], left.leading, left.transposed};
      const MatrixRef<T> b{op.right.data<T>() + i * op.right.strides()[0], right.leading, right.transposed};
      T* output = op.output.data<T>() + i * size.m * size.n;
      thin ? multiply_thin(size, a, b, output) : gemm(size, a, b, output, size.n);
      finish_rows(output, size.m, size.n, op.bias.data<T>(), op.relu);
    }
  };
  parallel_for(op.output.size(0), work, multiply);
}

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t lanes = HWY_LANES(float);
constexpr int64_t panel_width = 2 * lanes;
constexpr int rows_in_registers = lanes == 16 ? 8 : 4;

// Multiplies `count` rows by a panel, `rows` of them at a time while there are as many.
template <int rows>
void multiply_rows_by_panel(MatrixRef<float> left, int64_t count, const float* panel, int64_t depth, float* output,
                            int64_t leading) {
  const hn::FixedTag<float, lanes> tag;
  for (; count >= rows; count -= rows, left.first += rows * left.row_step(), output += rows * leading) {
    std::array<hn::Vec<decltype(tag)>, 2 * size_t{rows}> sums;
    sums.fill(hn::Zero(tag));
    for (int64_t p = 0; p < depth; ++p) {
      prefetch_row(panel + (p + 32) * panel_width, panel_width * sizeof(float));
      const std::array halves{hn::LoadU(tag, panel + p * panel_width), hn::LoadU(tag, panel + p * panel_width + lanes)};
#pragma GCC unroll 16
      for (int i = 0; i < 2 * rows; ++i) {
        const float factor = left.first[i / 2 * left.row_step() + p * left.column_step()];
        sums[i] = hn::MulAdd(hn::Set(tag, factor), halves[i % 2], sums[i]);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 2 * rows; ++i) hn::StoreU(sums[i], tag, output + i / 2 * leading + i % 2 * lanes);
  }
  if constexpr (rows > 1) multiply_rows_by_panel<rows / 2>(left, count, panel, depth, output, leading);
}

Tensor panels_of(const Tensor& matrix) {
  const int64_t depth = matrix.size(1);
  const int64_t count = matrix.size(2) / panel_width;
  Tensor panels = Tensor::empty({count, depth, panel_width});
  const MatrixLayout layout(matrix);
  for (int64_t i = 0; layout.transposed && i < count; ++i)
    panels.slice(0, i, 1).copy_from(matrix.slice(2, i * panel_width, panel_width));
  // A panel's rows are too short to be read alone.
  const auto* source = matrix.data<float>();
  auto* target = panels.data<float>();
  for (int64_t p = 0; !layout.transposed && p < depth; ++p) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(target + (i * depth + p) * panel_width, source + p * layout.leading + i * panel_width,
                  panel_width * sizeof(float));
  }
  return panels;
}

// Keeps the right matrix as contiguous panels of columns. With few rows on the left, the product runs at the speed at
// which that matrix is read, and the processor prefetches it only in this order. A BLAS's set-up would cost a tenth.
void multiply_by_panels(const Matmul& op) {
  const GemmSize size{op.output.size(1), op.output.size(2), op.left.size(2)};
  Tensor& panels = *op.packed_right;
  if (op.starts_series) panels = panels_of(op.right);
  const MatrixLayout left(op.left);
  parallel_for(panels.size(0), size.m * size.k * panel_width / 16, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      multiply_rows_by_panel<rows_in_registers>({op.left.data<float>(), left.leading, left.transposed}, size.m,
                                                panels.data<float>() + i * size.k * panel_width, size.k,
                                                op.output.data<float>() + i * panel_width, size.n);
    }
  });
}

constexpr int64_t most_few_rows = 8;

// The dot products of `rows` rows of the left matrix with `columns` columns of the right one, all contiguous.
template <int rows, int columns>
void dot_block(MatrixRef<float> left, MatrixRef<float> right, int64_t depth, float* output, int64_t leading) {
  const hn::FixedTag<float, lanes> tag;
  std::array<hn::Vec<decltype(tag)>, size_t{rows} * columns> sums;
  sums.fill(hn::Zero(tag));
  for (int64_t p = 0; p < depth; p += lanes) {
#pragma GCC unroll 16
    for (int j = 0; j < columns; ++j) {
      const float* column = right.first + j * right.leading + p;
      __builtin_prefetch(column + 2 * columns * right.leading);
      const auto weights = hn::LoadU(tag, column);
#pragma GCC unroll 16
      for (int i = 0; i < rows; ++i)
        sums[i * columns + j] =
            hn::MulAdd(hn::LoadU(tag, left.first + i * left.leading + p), weights, sums[i * columns + j]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < rows * columns; ++i)
    output[i / columns * leading + i % columns] = hn::GetLane(hn::SumOfLanes(tag, sums[i]));
}

template <int rows, int columns>
void dot_rows(MatrixRef<float> left, int64_t count, MatrixRef<float> right, int64_t depth, float* output,
              int64_t leading) {
  for (; count >= rows; count -= rows, left.first += rows * left.leading, output += rows * leading)
    dot_block<rows, columns>(left, right, depth, output, leading);
  if constexpr (rows > 1) dot_rows<rows / 2, columns>(left, count, right, depth, output, leading);
}

bool suits_few_rows(const Matmul& op) {
  const int64_t depth = op.left.size(2);
  return op.left.size(1) <= most_few_rows && depth % 16 == 0 && depth * op.right.size(2) >= 1 << 16 &&
         !MatrixLayout(op.left).transposed && MatrixLayout(op.right).transposed;
}

// A linear layer on a few rows, as in generation, runs at the speed at which its weights are read. A BLAS would first
// copy them into a layout of its own.
void multiply_few_rows(const Matmul& op) {
  constexpr int columns = lanes == 16 ? 4 : 2;
  const GemmSize size{op.output.size(1), op.output.size(2), op.left.size(2)};
  const MatrixRef<float> left{op.left.data<float>(), MatrixLayout(op.left).leading};
  const int64_t leading = MatrixLayout(op.right).leading;
  const auto from_column = [&](int64_t j) {
    return MatrixRef<float>{op.right.data<float>() + j * leading, leading, true};
  };
  float* output = op.output.data<float>();
  parallel_for(size.n, size.k, [&](int64_t j, int64_t last) HWY_ATTR {
    for (; j + columns <= last; j += columns)
      dot_rows<4, columns>(left, size.m, from_column(j), size.k, output + j, size.n);
    for (; j < last; ++j) dot_rows<1, 1>(left, size.m, from_column(j), size.k, output + j, size.n);
  });
  finish_rows(output, size.m, size.n, op.bias.data<float>(), op.relu);
}

// A batch is mostly of small matrices, for which widening costs less than oneDNN's set-up.
void matmul_kernel(const Matmul& op, const Stream& stream) {
  const DType dtype = op.left.dtype();
  const bool is_single = op.output.size(0) == 1;
  if (is_single && dtype == bfloat16 && has_native_bfloat16()) return run_on_onednn(op);
  if (is_single && dtype == float32 && op.packed_right != nullptr && op.right.size(2) % panel_width == 0 && !op.bias &&
      !op.relu)
    return multiply_by_panels(op);
  if (is_single && dtype == float32 && suits_few_rows(op)) return multiply_few_rows(op);
  floating_kernel<Matmul, matmul<float>, matmul<double>>(op, stream);
}

void wide_matmul_kernel(const WideMatmul& op, const Stream& stream) { matmul_kernel(op.product, stream); }

void register_matmul_kernels() {
  KernelRegistration(DeviceKind::cpu, matmul_kernel);
  KernelRegistration(DeviceKind::cpu, wide_matmul_kernel);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_matmul_kernels)
#endif
