#pragma once

#include <cstdint>
#include <variant>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Some rows of a table that is otherwise zero. Rows may come in any order and may repeat; repeats add up.
struct SelectedRows {
  Tensor rows;         ///< int64[n], each in [0, height), on the device of `value`.
  Tensor value;        ///< [n, ...]: slice `i` belongs to row `rows[i]`.
  int64_t height = 0;  ///< Rows in the whole table.

  /// The shape of the whole table.
  Shape dense_shape() const { return value.shape().with(0, height); }
};

/// Each row once, in ascending order. Repeats are added in the order given, 16-bit ones in float32.
/// Throws `InvalidArgument` for a row outside the table.
SelectedRows merge_rows(const SelectedRows& sparse);

Tensor to_dense(const SelectedRows& sparse);

/// A gradient is absent, dense or sparse.
using Gradient = std::variant<std::monostate, Tensor, SelectedRows>;

}  // namespace paddle_dp
