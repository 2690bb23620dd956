#pragma once

#include <paddle_dp/ops/operand.h>

/// @file
/// Reading and writing by index. An index outside its axis is an error with the value.

namespace paddle_dp {

/// int64 0 to `count` - 1.
Tensor arange(int64_t count, Device device = cpu);
/// int64, in the shape of `labels` followed by `classes`.
Tensor one_hot(const Tensor& labels, int64_t classes);

/// The entries of `axis` that the vector `index` lists.
Variable index_select(const Variable& x, int axis, const Tensor& index);
/// A vector of the elements where `mask` is not 0. The two broadcast. On a card, the host waits for their number.
Variable masked_select(const Variable& x, const Tensor& mask);

/// For axis 1 of a matrix, result[i][j] = x[i][index[i][j]]. `index` is no larger than `x` on the other axes.
Variable gather(const Variable& x, int axis, const Tensor& index);
/// A copy of `x` with `values` added at the places that `gather` would read. `values` is a number, or at least as large
/// as `index` on each axis.
Variable scatter_add(const Variable& x, int axis, const Tensor& index, const Operand& values);

/// What a place gets when the index names it several times. PyTorch keeps the last value.
enum class Repeats { sum, last };
struct ScatterOptions {
  Repeats repeats = Repeats::sum;
};
/// The same, but the values replace those of `x`.
Variable scatter(const Variable& x, int axis, const Tensor& index, const Operand& values,
                 const ScatterOptions& options = {});

}  // namespace paddle_dp
