// The passes that batch and group norm make over a contiguous [matrices, rows, width] input. Statistics and
// coefficients have matrices * width elements, in any shape.
#pragma once

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// For each column: the sum of `factor`, and the sum of `factor` * (input - centre), in float64.
struct ColumnMoments {
  Tensor plain, products;
};
/// Without a `factor`, input - centre takes its place. The results have the shape of the float64 `centres`.
ColumnMoments column_moments(const Tensor& input, const Tensor& centres, const Tensor& factor = {});

/// (input - centre) * slope + offset + other * other_slope. The coefficients broadcast to the
/// shape of `centre`. That is float64, and is not rounded to the input's type.
struct ColumnMap {
  Tensor centre, slope, offset;
  Tensor other{}, other_slope{};
};
Tensor map_columns(const Tensor& input, const ColumnMap& map);

/// Adds `bias`[channels] along axis 1. The result has the type of `x`.
Variable add_to_channels(const Variable& x, const Variable& bias);

}  // namespace paddle_dp
