#include "imperative/ops/support.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// An activation whose derivative is `Gradient` of the saved input. A recorded pass multiplies by `slope` instead.
template <class Function, class Gradient>
Variable with_fused_gradient(const Variable& x, Variable (*slope)(const Variable&)) {
  return record(
      Function::name, map_to(floating(x.dtype()), Function{}, x.value()), {x}, [x = Saved(x), slope](Backward& back) {
        const Variable input = back.use(x);
        back.add(0, back.is_recorded() ? back.gradient() * slope(input)
                                       : map_to(input.dtype(), Gradient{}, input.value(), back.gradient().value()));
      });
}

Variable normal_density(const Variable& x) { return exp(x * x * -0.5) * fn::normal_density(0.0); }

Variable normal_cdf(const Variable& x) {
  return record("normal_cdf", map_to(x.dtype(), fn::NormalCdf{}, x.value()), {x},
                [x = Saved(x)](Backward& back) { back.add(0, back.gradient() * normal_density(back.use(x))); });
}

Variable gelu_slope(const Variable& x) { return normal_cdf(x) + x * normal_density(x); }

Variable gelu_tanh_slope(const Variable& x) {
  using Gelu = fn::GeluTanh;
  const Variable gate = sigmoid(x * (x * x * Gelu::cubic + Gelu::linear));
  return gate + x * gate * (1 - gate) * (x * x * (3 * Gelu::cubic) + Gelu::linear);
}

}  // namespace

Variable where_positive(const Tensor& gate, const Variable& gradient) {
  return record(
      "where_positive", map_to(gradient.dtype(), fn::WherePositive{}, gate, gradient.value()), {gradient},
      [gate = Saved(gate)](Backward& back) { back.add(0, where_positive(back.use(gate).value(), back.gradient())); });
}

Variable relu(const Variable& x) {
  const Tensor result = map_to(floating(x.dtype()), fn::Relu{}, x.value());
  return record("relu", result, {x}, [result = Saved(result)](Backward& back) {
    back.add(0, where_positive(back.use(result).value(), back.gradient()));
  });
}

Variable leaky_relu(const Variable& x, double slope) { return where(greater(x, scalar_like(x, 0)), x, x * slope); }

Variable sigmoid(const Variable& x) {
  const Tensor result = map_to(floating(x.dtype()), fn::Sigmoid{}, x.value());
  return record("sigmoid", result, {x}, [result = Saved(result)](Backward& back) {
    const Variable y = back.use_result(result);
    back.add(0, back.gradient() * y * (1 - y));
  });
}

Variable tanh(const Variable& x) {
  const Tensor result = map_to(floating(x.dtype()), fn::Tanh{}, x.value());
  return record("tanh", result, {x}, [result = Saved(result)](Backward& back) {
    const Variable y = back.use_result(result);
    back.add(0, back.gradient() * (1 - y * y));
  });
}

Variable softplus(const Variable& x) {
  return record("softplus", map_to(wide_under_autocast(x.dtype()), fn::Softplus{}, x.value()), {x},
                [x = Saved(x)](Backward& back) {
                  back.add(0, back.gradient() * sigmoid(cast(back.use(x), back.gradient().dtype())));
                });
}

Variable silu(const Variable& x) { return x * sigmoid(x); }

Variable gelu(const Variable& x) { return with_fused_gradient<fn::Gelu, fn::GeluGradient>(x, gelu_slope); }

Variable gelu_tanh(const Variable& x) {
  return with_fused_gradient<fn::GeluTanh, fn::GeluTanhGradient>(x, gelu_tanh_slope);
}

Variable log_softmax(const Variable& x, int axis) {
  const Variable wide = widened(x);
  return cast(wide - log_sum_exp(wide, axis, true), wide_under_autocast(x.dtype()));
}

Variable softmax(const Variable& x, int axis) {
  const Variable input = transpose(cast(x, wide_under_autocast(x.dtype())), axis, -1);
  const Tensor result = Tensor::empty(input.shape(), input.dtype(), x.device());
  if (result.numel() > 0) launch(Softmax{as_rows(input.value().contiguous()).value(), as_rows(result).value()});
  const auto derivative = [saved = Saved(result)](Backward& back) {
    const Variable p = back.use_result(saved);
    back.add(0, p * (back.gradient() - sum(p * back.gradient(), {-1}, true)));
  };
  return transpose(record("softmax", result, {input}, derivative), axis, -1);
}

}  // namespace paddle_dp
