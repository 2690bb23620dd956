#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// Whether an operand is a number and the result is floating, so that one pass over the other operand gives it.
bool is_affine(const Operand& a, const Operand& b) {
  return a.number().has_value() != b.number().has_value() && is_floating(promote(a, b));
}

// Adding -0 changes nothing, not even the sign of a zero.
Variable affine(const Variable& x, double factor, double offset = -0.0) {
  const auto mapping = [=](const ElementMapping::Terms& in) {
    return in("Add", {in("Mul", {in.inputs[0], in.number(factor)}), in.number(offset)});
  };
  return record("affine", map_as(mapping, floating(x.dtype()), fn::Affine{factor, offset}, x.value()), {x},
                [factor](Backward& back) { back.add(0, factor == 1 ? back.gradient() : back.gradient() * factor); });
}

struct Combined {
  Variable a, b;
  Tensor result;
};

template <class Function>
Combined combine(const ElementMapping& mapping, const Operand& first, const Operand& second, DType dtype) {
  Variable a = as_variable(Function::name, first, dtype, device_of(first, second));
  Variable b = as_variable(Function::name, second, dtype, device_of(first, second));
  Tensor result = map_as(mapping, dtype, Function{}, a.value(), b.value());
  return {std::move(a), std::move(b), std::move(result)};
}

}  // namespace

Variable operator+(const Operand& a, const Operand& b) {
  if (is_affine(a, b)) return a.number() ? b + a : affine(a.variable(), 1, b.number()->real());
  const Combined sum = combine<fn::Add>("Add", a, b, promote(a, b));
  return record("add", sum.result, {sum.a, sum.b}, [](Backward& back) {
    back.add(0, back.gradient());
    back.add(1, back.gradient());
  });
}

Variable operator-(const Operand& a, const Operand& b) {
  if (is_affine(a, b))
    return a.number() ? affine(b.variable(), -1, a.number()->real()) : affine(a.variable(), 1, -b.number()->real());
  const Combined difference = combine<fn::Subtract>("Sub", a, b, promote(a, b));
  return record("subtract", difference.result, {difference.a, difference.b}, [](Backward& back) {
    back.add(0, back.gradient());
    if (back.needs(1)) back.add(1, -back.gradient());
  });
}

Variable operator*(const Operand& a, const Operand& b) {
  if (is_affine(a, b)) return a.number() ? b * a : affine(a.variable(), b.number()->real());
  const Combined both = combine<fn::Multiply>("Mul", a, b, promote(a, b));
  // Each factor is needed only for the other's gradient.
  return record("multiply", both.result, {both.a, both.b},
                [first = both.b.requires_grad() ? Saved(both.a) : Saved(),
                 second = both.a.requires_grad() ? Saved(both.b) : Saved()](Backward& back) {
                  if (back.needs(0)) back.add(0, back.gradient() * back.use(second));
                  if (back.needs(1)) back.add(1, back.gradient() * back.use(first));
                });
}

Variable operator/(const Operand& a, const Operand& b) {
  const DType dtype = floating(promote(a, b));
  if (b.number() && !a.number()) {
    const double divisor = b.number()->real();
    const auto mapping = [=](const ElementMapping::Terms& in) { return in("Div", {in.inputs[0], in.number(divisor)}); };
    return record("divide", map_as(mapping, dtype, fn::DivideBy{divisor}, a.variable().value()), {a.variable()},
                  [divisor](Backward& back) { back.add(0, back.gradient() / divisor); });
  }
  if (a.number() && is_half(dtype)) return cast(a / widened(b.variable()), dtype);  // The number is not rounded first.
  const Combined ratio = combine<fn::Divide>("Div", a, b, dtype);
  return record("divide", ratio.result, {ratio.a, ratio.b},
                [divisor = Saved(ratio.b), result = Saved(ratio.result)](Backward& back) {
                  const Variable quotient = back.gradient() / back.use(divisor);
                  back.add(0, quotient);
                  if (back.needs(1)) back.add(1, -quotient * back.use_result(result));
                });
}

Variable cast(const Variable& x, DType dtype) {
  if (x.dtype() == dtype) return unchanged(x);
  return record("cast", x.value().to(dtype), {x}, [](Backward& back) { back.add(0, back.gradient()); });
}

Tensor scalar_like(const Variable& model, Scalar value) {
  return as_variable("scalar_like", value, model.dtype(), model.device()).value();
}

}  // namespace paddle_dp
