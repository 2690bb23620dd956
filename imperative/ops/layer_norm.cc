#include <paddle_dp/fused.h>

#include "imperative/autograd/engine.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp {
namespace {

// An undefined tensor stays so.
Tensor contiguous_rows(const Tensor& x) { return x ? as_rows(x.contiguous()).value() : x; }

// Whether the kernel can store `other`'s type beside an input of `dtype`.
bool goes_with(DType dtype, DType other) { return other == dtype || (dtype == float32 && is_half(other)); }

bool norm_can_add(const Residual& x) {
  return x.stream && x.branch && x.stream.shape() == x.branch.shape() && x.stream.device() == x.branch.device() &&
         x.stream.value().numel() > 0 && x.stream.dtype() == summing_type(x.stream.dtype()) &&
         goes_with(x.stream.dtype(), x.branch.dtype());
}

struct RowNorm {
  std::string_view op;
  bool is_centred;
  double epsilon;

  // The inputs are x, the weight and the optional bias.
  Variable plain(const std::vector<Variable>& inputs, DType dtype) const {
    Variable x = widened(inputs[0]);
    for (int pass = 0; is_centred && pass < 2; ++pass)
      x = x - mean(x, -1, true);  // The second removes the first's error.
    const Variable scaled = x * rsqrt(mean(x * x, -1, true) + epsilon) * inputs[1];
    return cast(inputs[2] ? scaled + inputs[2] : scaled, dtype);
  }

  // In the form that the engines fuse. X2Paddle does not read ONNX's own node.
  Variable for_export(const Variable& x, const Variable& weight, const Variable& bias) const {
    const Variable centred = is_centred ? x - mean(x, -1, true) : x;
    Variable squares;
    {
      onnx::Mapping graph(op);
      squares = graph.gives(centred * centred, graph.add("Pow", {centred, scalar_like(x, 2)}));
    }
    const Variable scaled = centred / sqrt(mean(squares, -1, true) + epsilon) * weight;
    return bias ? scaled + bias : scaled;
  }

  void add_gradients(Backward& back, const std::vector<Variable>& inputs, const Tensor& means,
                     const Tensor& inverse_deviations) const {
    if (back.is_recorded())
      return add_gradients_of_twin(back, inputs, [&](const auto& in) { return plain(in, back.gradient().dtype()); });
    const Tensor input = contiguous_rows(inputs[0].value());
    const Tensor gain = inputs[1].value().contiguous();
    // In a residual block, the input has by now got the gradient of the stream, which the kernel adds on its way.
    const LayerNormGradient gradients{input,
                                      gain,
                                      means,
                                      inverse_deviations,
                                      contiguous_rows(back.gradient().value()),
                                      Tensor::empty_like(input),
                                      Tensor::empty_like(gain),
                                      Tensor::empty_like(gain),
                                      contiguous_rows(autograd::Engine::take_dense_gradient(back, 0))};
    launch(gradients);
    back.add(0, gradients.input_gradient.reshape(inputs[0].shape()));
    back.add(1, gradients.weight_gradient);
    back.add(2, gradients.bias_gradient);
  }

  NormedResidual fused(const Residual& x, const Variable& scale, const Variable& shift, DType dtype) const {
    const Tensor rows = contiguous_rows(x.stream.value());
    const auto wide = [&](const Shape& shape) { return Tensor::empty(shape, scale.dtype(), rows.device()); };
    const LayerNorm norm{rows,
                         scale.value().contiguous(),
                         shift ? shift.value().contiguous() : Tensor{},
                         epsilon,
                         Tensor::empty(rows.shape(), dtype, rows.device()),
                         is_centred ? wide({rows.size(0), 2}) : Tensor{},
                         wide({rows.size(0)}),
                         contiguous_rows(x.branch.value()),
                         x.branch ? wide(rows.shape()) : Tensor{}};
    launch(norm);
    const auto of_sum = [](Backward& back) { back.add(0, back.gradient()), back.add(1, back.gradient()); };
    const Variable total =
        x.branch ? record("add", norm.sum.reshape(x.stream.shape()), {x.stream, x.branch}, of_sum) : x.stream;
    const auto derivative = [*this, saved = std::array{Saved(total), Saved(scale), Saved(shift)}, means = norm.means,
                             inverses = norm.inverse_deviations](Backward& back) {
      add_gradients(back, {back.use(saved[0]), back.use(saved[1]), back.use(saved[2])}, means, inverses);
    };
    return {total, record(op, norm.output.reshape(total.shape()), {total, scale, shift}, derivative)};
  }

  NormedResidual operator()(const Residual& given, const Variable& weight, const Variable& bias,
                            std::optional<DType> normed_type) const {
    const Residual residual = !onnx::is_exporting() && norm_can_add(given) ? given : Residual{given.sum()};
    const Variable& x = residual.stream;
    require_alike(op, {x});
    const Shape width{x.rank() >= 1 ? x.size(-1) : -1};
    require(x.rank() >= 1 && (!weight || weight.shape() == width) && (!bias || bias.shape() == width),
            "{}: the input {} does not fit the weight {} and the bias {}", op, x.shape(), weight.shape(), bias.shape());
    const DType wide = summing_type(x.dtype());
    const DType dtype = normed_type.value_or(x.dtype());
    const Variable scale = weight ? cast(weight, wide) : Tensor::ones(width, wide, x.device());
    const Variable shift = bias ? cast(bias, wide) : bias;
    if (onnx::is_exporting()) return {x, cast(for_export(widened(x), scale, shift), dtype)};
    if (x.value().numel() == 0) return {x, plain({x, scale, shift}, dtype)};
    const NormedResidual result = fused(residual, scale, shift, goes_with(x.dtype(), dtype) ? dtype : x.dtype());
    return {result.sum, cast(result.normed, dtype)};
  }
};

}  // namespace

Variable Residual::sum() const { return branch ? stream + branch : unchanged(stream); }

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon) {
  return add_layer_norm({x}, weight, bias, epsilon).normed;
}

Variable rms_norm(const Variable& x, const Variable& weight, double epsilon) {
  return add_rms_norm({x}, weight, epsilon).normed;
}

NormedResidual add_layer_norm(const Residual& x, const Variable& weight, const Variable& bias, double epsilon,
                              std::optional<DType> normed_type) {
  return RowNorm{"layer_norm", true, epsilon}(x, weight, bias, normed_type);
}

NormedResidual add_rms_norm(const Residual& x, const Variable& weight, double epsilon,
                            std::optional<DType> normed_type) {
  return RowNorm{"rms_norm", false, epsilon}(x, weight, {}, normed_type);
}

}  // namespace paddle_dp
