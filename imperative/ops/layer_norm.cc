#include "imperative/ops/support.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp {
namespace {

Variable plain_layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon) {
  const Variable wide = widened(x);
  return cast((wide - mean(wide, {-1}, true)) / sqrt(variance(wide, {-1}, true) + epsilon) * weight + bias, x.dtype());
}

}  // namespace

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon) {
  require_alike("layer_norm", {x});
  require(x.rank() >= 1 && weight.shape() == Shape{x.size(-1)} && bias.shape() == weight.shape(),
          "layer_norm: the input {} does not fit the weight {} and the bias {}", x.shape(), weight.shape(),
          bias.shape());
  const DType wide = summing_type(x.dtype());
  const Variable rows = as_rows(x);
  const Variable scale = cast(weight, wide);
  const Variable shift = cast(bias, wide);
  if (x.value().numel() == 0) return plain_layer_norm(x, scale, shift, epsilon);

  const auto one_for_each_row = [&] { return Tensor::empty({rows.size(0)}, wide, x.device()); };
  const LayerNorm op{rows.value().contiguous(),
                     scale.value().contiguous(),
                     shift.value().contiguous(),
                     epsilon,
                     Tensor::empty(rows.shape(), x.dtype(), x.device()),
                     one_for_each_row(),
                     one_for_each_row()};
  launch(op);
  const auto derivative = [x = Saved(rows), w = Saved(scale), b = Saved(shift), epsilon, means = op.means,
                           inverses = op.inverse_deviations](Backward& back) {
    if (back.is_recorded()) {
      return add_gradients_of_twin(back, {back.use(x), back.use(w), back.use(b)},
                                   [&](const auto& in) { return plain_layer_norm(in[0], in[1], in[2], epsilon); });
    }
    const Tensor input = back.use(x).value().contiguous();
    const Tensor gain = back.use(w).value().contiguous();
    const LayerNormGradient gradients{input,
                                      gain,
                                      means,
                                      inverses,
                                      back.gradient().value().contiguous(),
                                      Tensor::empty_like(input),
                                      Tensor::empty_like(gain),
                                      Tensor::empty_like(gain)};
    launch(gradients);
    back.add(0, gradients.input_gradient);
    back.add(1, gradients.weight_gradient);
    back.add(2, gradients.bias_gradient);
  };
  return reshape(record("layer_norm", op.output, {rows, scale, shift}, derivative), x.shape());
}

}  // namespace paddle_dp
