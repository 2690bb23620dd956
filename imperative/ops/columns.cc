#include "imperative/ops/columns.h"

#include "imperative/ops/support.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp {

ColumnMoments column_moments(const Tensor& input, const Tensor& centres, const Tensor& factor) {
  const Shape columns{input.size(0), input.size(2)};
  const Tensor sums = Tensor::empty({2, columns[0], columns[1]}, float64, input.device());
  input.numel() > 0 ? launch(ColumnSums{input, centres.contiguous().reshape(columns), factor, sums}) : sums.fill(0);
  return {sums[0].reshape(centres.shape()), sums[1].reshape(centres.shape())};
}

Tensor map_columns(const Tensor& input, const ColumnMap& map) {
  Tensor output = Tensor::empty(input.shape(), input.dtype(), input.device());
  if (input.numel() == 0) return output;
  Shape shape = map.centre.shape();
  shape.insert(0, map.other ? 4 : 3);
  const Tensor table = Tensor::empty(shape, summing_type(input.dtype()), input.device());
  table[0].copy_from(map.centre);
  table[1].copy_from(map.slope);
  table[2].copy_from(map.offset + (table[0] - map.centre) * map.slope);  // With what rounding took from the centre.
  if (map.other) table[3].copy_from(map.other_slope);
  launch(ColumnAffine{input, map.other, table.reshape({shape[0], input.size(0), input.size(2)}), output});
  return output;
}

Variable add_to_channels(const Variable& x, const Variable& bias) {
  const Variable pixels = permute(x, channels_to_back(x));
  const Tensor zeros = Tensor::zeros(bias.shape(), float64, x.device());
  const Tensor rows = unsqueeze(as_rows(pixels.value().contiguous()), 0).value();
  const Tensor sums = map_columns(rows, {zeros, zeros + 1, bias.value()}).reshape(pixels.shape());
  const Variable result = record("add", sums, {pixels, bias}, [](Backward& back) {
    back.add(0, back.gradient());
    back.add(1, back.gradient());
  });
  return permute(result, inverse_order(channels_to_back(x)));
}

}  // namespace paddle_dp
