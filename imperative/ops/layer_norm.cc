#include "imperative/ops/support.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp {
namespace {

struct RowNorm {
  std::string_view op;
  bool is_centred;
  double epsilon;

  // The inputs are x, the weight and the optional bias.
  Variable plain(const std::vector<Variable>& inputs) const {
    Variable x = widened(inputs[0]);
    for (int pass = 0; is_centred && pass < 2; ++pass)
      x = x - mean(x, -1, true);  // The second removes the first's error.
    const Variable scaled = x * rsqrt(mean(x * x, -1, true) + epsilon) * inputs[1];
    return cast(inputs[2] ? scaled + inputs[2] : scaled, inputs[0].dtype());
  }

  Variable of_rows(const Variable& rows, const Variable& scale, const Variable& shift) const {
    const auto wide = [&](const Shape& shape) { return Tensor::empty(shape, scale.dtype(), rows.device()); };
    const LayerNorm norm{rows.value().contiguous(),
                         scale.value().contiguous(),
                         shift ? shift.value().contiguous() : Tensor{},
                         epsilon,
                         Tensor::empty(rows.shape(), rows.dtype(), rows.device()),
                         is_centred ? wide({rows.size(0), 2}) : Tensor{},
                         wide({rows.size(0)})};
    launch(norm);
    const auto derivative = [*this, saved = std::array{Saved(rows), Saved(scale), Saved(shift)}, means = norm.means,
                             inverses = norm.inverse_deviations](Backward& back) {
      const std::vector inputs{back.use(saved[0]), back.use(saved[1]), back.use(saved[2])};
      if (back.is_recorded()) return add_gradients_of_twin(back, inputs, [&](const auto& in) { return plain(in); });
      const Tensor input = inputs[0].value().contiguous();
      const Tensor gain = inputs[1].value().contiguous();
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
    return record(op, norm.output, {rows, scale, shift}, derivative);
  }

  Variable operator()(const Variable& x, const Variable& weight, const Variable& bias) const {
    require_alike(op, {x});
    const Shape width{x.rank() >= 1 ? x.size(-1) : -1};
    require(x.rank() >= 1 && (!weight || weight.shape() == width) && (!bias || bias.shape() == width),
            "{}: the input {} does not fit the weight {} and the bias {}", op, x.shape(), weight.shape(), bias.shape());
    const DType wide = summing_type(x.dtype());
    const Variable scale = weight ? cast(weight, wide) : Tensor::ones(width, wide, x.device());
    const Variable shift = bias ? cast(bias, wide) : bias;
    return x.value().numel() == 0 ? plain({x, scale, shift}) : reshape(of_rows(as_rows(x), scale, shift), x.shape());
  }
};

}  // namespace

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon) {
  return RowNorm{"layer_norm", true, epsilon}(x, weight, bias);
}

Variable rms_norm(const Variable& x, const Variable& weight, double epsilon) {
  return RowNorm{"rms_norm", false, epsilon}(x, weight, {});
}

}  // namespace paddle_dp
