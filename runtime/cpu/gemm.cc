#include "runtime/cpu/gemm.h"

#include <Eigen/Core>
#include <oneapi/dnnl/dnnl.h>

#include "runtime/base/check.h"

namespace paddle_dp {

void gemm(GemmSize size, MatrixRef<float> left, MatrixRef<float> right, float* output, int64_t leading) {
  const dnnl_status_t status =
      dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', size.m, size.n, size.k, 1, left.first,
                 left.leading, right.first, right.leading, 0, output, leading);
  require<DeviceError>(status == dnnl_success, "dnnl_sgemm failed with status {}", static_cast<int>(status));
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
