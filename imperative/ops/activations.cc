#include <numbers>

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// An activation whose derivative is `Gradient` of the saved input. A recorded pass multiplies by `slope` instead.
template <class Function, class Gradient>
Variable with_fused_gradient(const Variable& x, const ElementMapping& mapping, Variable (*slope)(const Variable&)) {
  return record(Function::name, map_as(mapping, floating(x.dtype()), Function{}, x.value()), {x},
                [x = Saved(x), slope](Backward& back) {
                  const Variable input = back.use(x);
                  back.add(0, back.is_recorded()
                                  ? back.gradient() * slope(clamp(widened(input), -fn::saturation, fn::saturation))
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
  const Tensor result = map_as("Relu", x.dtype(), fn::Relu{}, x.value());
  return record("relu", result, {x}, [result = Saved(result)](Backward& back) {
    back.add(0, where_positive(back.use(result).value(), back.gradient()));
  });
}

Variable leaky_relu(const Variable& x, double slope) {
  if (onnx::Mapping graph{"leaky_relu"})
    return graph.gives(leaky_relu(x, slope),
                       graph.add("LeakyRelu", {graph.cast(x, floating(x.dtype()))}, {{"alpha", slope}}));
  return where(greater(x, 0), x, x * slope);
}

Variable sigmoid(const Variable& x) {
  const Tensor result = map_as("Sigmoid", floating(x.dtype()), fn::Sigmoid{}, x.value());
  return record("sigmoid", result, {x}, [result = Saved(result)](Backward& back) {
    const Variable y = back.use_result(result);
    back.add(0, back.gradient() * y * (1 - y));
  });
}

Variable tanh(const Variable& x) {
  const Tensor result = map_as("Tanh", floating(x.dtype()), fn::Tanh{}, x.value());
  return record("tanh", result, {x}, [result = Saved(result)](Backward& back) {
    const Variable y = back.use_result(result);
    back.add(0, back.gradient() * (1 - y * y));
  });
}

Variable softplus(const Variable& x) {
  return record("softplus", map_as("Softplus", wide_under_autocast(x.dtype()), fn::Softplus{}, x.value()), {x},
                [x = Saved(x)](Backward& back) {
                  back.add(0, back.gradient() * sigmoid(cast(back.use(x), back.gradient().dtype())));
                });
}

Variable silu(const Variable& x) {
  const auto mapping = [](const ElementMapping::Terms& in) {
    return in("Mul", {in.inputs[0], in("Sigmoid", in.inputs)});
  };
  return with_fused_gradient<fn::Silu, fn::SiluGradient>(x, mapping, silu_slope);
}

// The mappings of both GELUs have the form that the engines know, and fuse.
Variable gelu(const Variable& x) {
  const auto mapping = [](const ElementMapping::Terms& in) {
    const onnx::Value curve = in("Erf", {in("Div", {in.inputs[0], in.number(std::numbers::sqrt2)})});
    return in("Mul", {in("Mul", {in.inputs[0], in("Add", {curve, in.number(1)})}), in.number(0.5)});
  };
  return with_fused_gradient<fn::Gelu, fn::GeluGradient>(x, mapping, gelu_slope);
}

Variable gelu_tanh(const Variable& x) {
  const auto mapping = [](const ElementMapping::Terms& in) {
    const onnx::Argument& input = in.inputs[0];
    const onnx::Value cubic = in("Mul", {in("Pow", {input, in.number(3)}), in.number(0.044715)});
    const onnx::Value curve =
        in("Tanh", {in("Mul", {in("Add", {input, cubic}), in.number(std::sqrt(2 / std::numbers::pi))})});
    return in("Mul", {in("Mul", {input, in.number(0.5)}), in("Add", {curve, in.number(1)})});
  };
  return with_fused_gradient<fn::GeluTanh, fn::GeluTanhGradient>(x, mapping, gelu_tanh_slope);
}

}  // namespace paddle_dp
