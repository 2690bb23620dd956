#include "runtime/cpu/gemm.h"

#include <algorithm>
#include <vector>

#include <Eigen/Core>
#include <oneapi/dnnl/dnnl.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

void sgemm(GemmSize size, MatrixRef<float> left, MatrixRef<float> right, float* output, int64_t leading) {
  const dnnl_status_t status =
      dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', size.m, size.n, size.k, 1, left.first,
                 left.leading, right.first, right.leading, 0, output, leading);
  require<DeviceError>(status == dnnl_success, "dnnl_sgemm failed with status {}", static_cast<int>(status));
}

}  // namespace

// A BLAS adds all the terms in float32, whose error grows with their number. So long sums are taken in blocks.
void gemm(GemmSize size, MatrixRef<float> left, MatrixRef<float> right, float* output, int64_t leading) {
  constexpr int64_t block = 1024;
  if (size.k <= 16 * block) return sgemm(size, left, right, output, leading);
  std::vector<double> totals(size.m * size.n);
  for (int64_t done = 0; done < size.k; done += block) {
    sgemm({size.m, size.n, std::min(block, size.k - done)}, left, right, output, leading);
    left.first += std::min(block, size.k - done - 1) * left.column_step();
    right.first += std::min(block, size.k - done - 1) * right.row_step();
    for (int64_t i = 0; i < size.m; ++i) {
#pragma omp simd
      for (int64_t j = 0; j < size.n; ++j) totals[i * size.n + j] += output[i * leading + j];
    }
  }
  for (int64_t i = 0; i < size.m; ++i) std::copy_n(&totals[i * size.n], size.n, output + i * leading);
}

void gemm(GemmSize size, MatrixRef<double> left, MatrixRef<double> right, double* output, int64_t leading) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Steps = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  const auto view = [](MatrixRef<double> matrix, int64_t rows, int64_t columns) {
    return Eigen::Map<const Matrix, 0, Steps>(matrix.first, rows, columns, {matrix.row_step(), matrix.column_step()});
  };
  Eigen::Map<Matrix, 0, Eigen::OuterStride<>> result(output, size.m, size.n, Eigen::OuterStride<>(leading));
  result.noalias() = view(left, size.m, size.k) * view(right, size.k, size.n);
}

}  // namespace paddle_dp
