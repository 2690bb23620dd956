#pragma once

#include <paddle_dp/kernel.h>

namespace paddle_dp {

/// output[i] = left[i] x right[i] + bias, then ReLU if asked for. Shapes are [batch, m, k], [batch, k, n], [n] and
/// [batch, m, n], none of them 0. The output and the optional bias are contiguous; `is_matmul_operand` holds for the
/// others. The operands have one floating type. 16-bit products are summed in float32, and rounded at the end.
struct Matmul {
  static constexpr std::string_view name = "matmul";
  Tensor left, right, bias, output;
  bool relu = false;
  /// Optional, for a series of products of one shape with the same `right`: where a kernel may keep its own form of it.
  /// The first of a series makes that form anew, also when it is replayed.
  std::shared_ptr<Tensor> packed_right{};
  bool starts_series = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.left), reads(self.right), reads(self.bias), writes(self.output);
  }
  auto numbers() const { return std::tuple(relu, starts_series); }
};

/// The same product of 16-bit operands, without bias or ReLU, whose float32 sums are stored as they are.
struct WideMatmul {
  static constexpr std::string_view name = "wide_matmul";
  Matmul product;
  static void tensors(auto& self, auto&& reads, auto&& writes) { Matmul::tensors(self.product, reads, writes); }
  auto numbers() const { return product.numbers(); }
};

/// How a BLAS sees the last two axes of a 3-d tensor.
struct MatrixLayout {
  bool transposed = false;  ///< Whether columns, not rows, are contiguous.
  int64_t leading = 0;      ///< Elements from one row (or column) to the next; 0 if the layout is none that BLAS takes.

  explicit MatrixLayout(const Tensor& matrices) {
    const int64_t rows = matrices.size(1);
    const int64_t columns = matrices.size(2);
    const int64_t row_step = rows == 1 ? columns : matrices.strides()[1];
    const int64_t column_step = columns == 1 ? rows : matrices.strides()[2];
    if ((columns == 1 || column_step == 1) && row_step >= columns) {
      leading = row_step;
    } else if ((rows == 1 || row_step == 1) && column_step >= rows) {
      transposed = true;
      leading = column_step;
    }
  }
};

inline bool is_matmul_operand(const Tensor& matrices) { return MatrixLayout(matrices).leading > 0; }

}  // namespace paddle_dp
