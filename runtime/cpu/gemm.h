#pragma once

#include <cstdint>

namespace paddle_dp {

/// A row-major matrix in memory, or its transpose.
template <class T>
struct MatrixRef {
  const T* first;
  int64_t leading;
  bool transposed = false;

  MatrixRef flipped() const { return {first, leading, !transposed}; }
  int64_t row_step() const { return transposed ? 1 : leading; }
  int64_t column_step() const { return transposed ? leading : 1; }
};

struct GemmSize {
  int64_t m, n, k;
};

/// output[m, n] = left[m, k] x right[k, n].
void gemm(GemmSize size, MatrixRef<float> left, MatrixRef<float> right, float* output, int64_t leading);
void gemm(GemmSize size, MatrixRef<double> left, MatrixRef<double> right, double* output, int64_t leading);

}  // namespace paddle_dp
