#include <numbers>

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// `chain` gives the input's gradient from the result's gradient and the input, both in the result's type.
template <class Function>
Variable function_of(const ElementMapping& mapping, const Variable& x, DType dtype,
                     Variable (*chain)(const Variable& gradient, const Variable& input)) {
  return record(Function::name, map_as(mapping, dtype, Function{}, x.value()), {x},
                [x = Saved(x), chain](Backward& back) {
                  back.add(0, chain(back.gradient(), cast(back.use(x), back.gradient().dtype())));
                });
}

// A function that is flat between its steps.
template <class Function>
Variable step_function(const ElementMapping& mapping, const Variable& x) {
  return record(Function::name, map_as(mapping, x.dtype(), Function{}, x.value()), {x}, [](Backward& back) {
    back.add(0, Tensor::zeros(back.gradient().shape(), back.gradient().dtype(), back.gradient().device()));
  });
}

// ONNX lacks expm1 and log1p. Near 0, where `plain` cancels, this takes x + second x^2 + third x^3.
onnx::Value with_series_near_zero(const ElementMapping::Terms& in, onnx::Value plain, double second, double third) {
  const onnx::Argument& x = in.inputs[0];
  onnx::Value series = in("Mul", {x, in.number(third)});
  for (const double coefficient : {second, 1.0}) series = in("Mul", {x, in("Add", {series, in.number(coefficient)})});
  return in("Where", {in("Less", {in("Abs", {x}), in.number(0.02)}), series, plain});
}

Variable integer_power(Variable base, int64_t exponent) {
  Variable result = Tensor::ones(base.shape(), base.dtype(), base.device());
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    if (exponent > 1) base = base * base;
  }
  return result;
}

}  // namespace

Variable abs(const Variable& x) {
  return function_of<fn::Abs>("Abs", x, x.dtype(),
                              [](const Variable& g, const Variable& in) { return g * sign(in.detach()); });
}

Variable sign(const Variable& x) { return step_function<fn::Sign>("Sign", x); }
Variable floor(const Variable& x) {
  return is_floating(x.dtype()) ? step_function<fn::Floor>("Floor", x) : x.value().clone();
}
Variable round(const Variable& x) {
  return is_floating(x.dtype()) ? step_function<fn::Round>("Round", x) : x.value().clone();
}

Variable pow(const Variable& x, Scalar exponent) {
  if (const DType type = promote(x, exponent); !is_floating(type) && exponent.whole() >= 0)
    return integer_power(cast(x, type), exponent.whole().value_or(0));
  const DType dtype = wide_under_autocast(x.dtype());
  const double power = exponent.real();
  if (power == 2) return cast(x, dtype) * x;
  const auto mapping = [=](const ElementMapping::Terms& in) { return in("Pow", {in.inputs[0], in.number(power)}); };
  return record("pow", map_as(mapping, dtype, fn::Power{power}, x.value()), {x}, [x = Saved(x), power](Backward& back) {
    back.add(0, back.gradient() * pow(cast(back.use(x), back.gradient().dtype()), power == 0 ? 0 : power - 1) * power);
  });
}

Variable exp(const Variable& x) {
  const Tensor result = map_as("Exp", wide_under_autocast(x.dtype()), fn::Exp{}, x.value());
  return record("exp", result, {x},
                [result = Saved(result)](Backward& back) { back.add(0, back.gradient() * back.use_result(result)); });
}

Variable expm1(const Variable& x) {
  const auto mapping = [](const ElementMapping::Terms& in) {
    return with_series_near_zero(in, in("Sub", {in("Exp", in.inputs), in.number(1)}), 1.0 / 2, 1.0 / 6);
  };
  return function_of<fn::Expm1>(mapping, x, wide_under_autocast(x.dtype()),
                                [](const Variable& g, const Variable& in) { return g * exp(in); });
}

Variable log(const Variable& x) {
  return function_of<fn::Log>("Log", x, wide_under_autocast(x.dtype()),
                              [](const Variable& g, const Variable& in) { return g / in; });
}

Variable log1p(const Variable& x) {
  const auto mapping = [](const ElementMapping::Terms& in) {
    return with_series_near_zero(in, in("Log", {in("Add", {in.inputs[0], in.number(1)})}), -1.0 / 2, 1.0 / 3);
  };
  return function_of<fn::Log1p>(mapping, x, wide_under_autocast(x.dtype()),
                                [](const Variable& g, const Variable& in) { return g / (in + 1); });
}

Variable sqrt(const Variable& x) {
  const Tensor result = map_as("Sqrt", floating(x.dtype()), fn::Sqrt{}, x.value());
  return record("sqrt", result, {x}, [result = Saved(result)](Backward& back) {
    back.add(0, back.gradient() * 0.5 / back.use_result(result));
  });
}

Variable rsqrt(const Variable& x) { return narrow_like(1 / sqrt(widened(x)), x); }

Variable sin(const Variable& x) {
  return function_of<fn::Sin>("Sin", x, floating(x.dtype()),
                              [](const Variable& g, const Variable& in) { return g * cos(in); });
}

Variable cos(const Variable& x) {
  return function_of<fn::Cos>("Cos", x, floating(x.dtype()),
                              [](const Variable& g, const Variable& in) { return -g * sin(in); });
}

Variable erf(const Variable& x) {
  return function_of<fn::Erf>("Erf", x, floating(x.dtype()), [](const Variable& g, const Variable& in) {
    return g * exp(-in * in) * (2 * std::numbers::inv_sqrtpi);
  });
}

}  // namespace paddle_dp
