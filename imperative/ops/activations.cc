#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// An activation whose derivative is `Gradient` of the saved input. A recorded pass multiplies by `slope` instead.
template <class Function, class Gradient>
Variable with_fused_gradient(const Variable& x, Variable (*slope)(const Variable&)) {
  return record(
      Function::name, map_to(floating(x.dtype()), Function{}, x.value()), {x}, [x = Saved(x), slope](Backward& back) {
        const Variable input = back.use(x);
        back.add(0, back.is_recorded() ? back.gradient() * slope(clamp(widened(input), -fn::saturation, fn::saturation))
                                       : map_to(input.dtype(), Gradient{}, input.value(), back.gradient().value()));
      });
}

Variable normal_density(const Variable& x) { return exp(x * x * -0.5) * fn::normal_density(0.0); }

Variable normal_cdf(const Variable& x) {
  return record("normal_cdf", map_to(x.dtype(), fn::NormalCdf{}, x.value()), {x},
                [x = Saved(x)](Backward& back) { back.add(0, back.gradient() * normal_density(back.use(x))); });
}

Variable gelu_slope(const Variable& x) { return normal_cdf(x) + x * normal_density(x); }

Variable silu_slope(const Variable& x) {
  const Variable gate = sigmoid(x);
  return gate * (1 + x * (1 - gate));
}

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
  if (!is_floating(x.dtype())) return maximum(x, 0);
  const Tensor result = map_to(x.dtype(), fn::Relu{}, x.value());
  return record("relu", result, {x}, [result = Saved(result)](Backward& back) {
    back.add(0, where_positive(back.use(result).value(), back.gradient()));
  });
}

Variable leaky_relu(const Variable& x, double slope) { return where(greater(x, 0), x, x * slope); }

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

Variable silu(const Variable& x) { return with_fused_gradient<fn::Silu, fn::SiluGradient>(x, silu_slope); }

Variable gelu(const Variable& x) { return with_fused_gradient<fn::Gelu, fn::GeluGradient>(x, gelu_slope); }

Variable gelu_tanh(const Variable& x) {
  return with_fused_gradient<fn::GeluTanh, fn::GeluTanhGradient>(x, gelu_tanh_slope);
}

}  // namespace paddle_dp
