#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

template <class Function>
Tensor combine(const Variable& a, const Variable& b) {
  return map_to(promote(a.dtype(), b.dtype()), Function{}, a.value(), b.value());
}

Variable affine(const Variable& x, double factor, double offset) {
  return record("affine", map_to(floating(x.dtype()), fn::Affine{factor, offset}, x.value()), {x},
                [factor](Backward& back) { back.add(0, factor == 1 ? back.gradient() : back.gradient() * factor); });
}

// Where both sides equal the result, each gets half of the gradient.
Variable record_extreme(std::string_view name, const Tensor& result, const Variable& a, const Variable& b) {
  return record(name, result, {a, b}, [a = Saved(a), b = Saved(b), result = Saved(result)](Backward& back) {
    const Tensor first = equal(back.use(a), back.use(result));
    const Tensor second = equal(back.use(b), back.use(result));
    const Variable share = back.gradient() / (first + second);
    back.add(0, share * first);
    back.add(1, share * second);
  });
}

}  // namespace

Variable operator+(const Variable& a, const Variable& b) {
  return record("add", combine<fn::Add>(a, b), {a, b}, [](Backward& back) {
    back.add(0, back.gradient());
    back.add(1, back.gradient());
  });
}

Variable operator-(const Variable& a, const Variable& b) {
  return record("subtract", combine<fn::Subtract>(a, b), {a, b}, [](Backward& back) {
    back.add(0, back.gradient());
    if (back.needs(1)) back.add(1, -back.gradient());
  });
}

Variable operator*(const Variable& a, const Variable& b) {
  // Each factor is needed only for the other's gradient.
  return record(
      "multiply", combine<fn::Multiply>(a, b), {a, b},
      [a = b.requires_grad() ? Saved(a) : Saved(), b = a.requires_grad() ? Saved(b) : Saved()](Backward& back) {
        if (back.needs(0)) back.add(0, back.gradient() * back.use(b));
        if (back.needs(1)) back.add(1, back.gradient() * back.use(a));
      });
}

Variable operator/(const Variable& a, const Variable& b) {
  const Tensor result = map_to(floating(promote(a.dtype(), b.dtype())), fn::Divide{}, a.value(), b.value());
  return record("divide", result, {a, b}, [b = Saved(b), result = Saved(result)](Backward& back) {
    const Variable quotient = back.gradient() / back.use(b);
    back.add(0, quotient);
    if (back.needs(1)) back.add(1, -quotient * back.use_result(result));
  });
}

Variable operator+(const Variable& a, double b) { return affine(a, 1, b); }
Variable operator*(const Variable& a, double b) { return affine(a, b, 0); }
Variable operator-(double a, const Variable& b) { return affine(b, -1, a); }

Variable operator/(const Variable& a, double b) {
  const Tensor result = map_to(floating(a.dtype()), fn::DivideBy{b}, a.value());
  return record("divide", result, {a}, [b](Backward& back) { back.add(0, back.gradient() / b); });
}

Variable operator/(double a, const Variable& b) { return Tensor::full({}, a, floating(b.dtype()), b.device()) / b; }

Variable maximum(const Variable& a, const Variable& b) {
  return record_extreme("maximum", combine<fn::Maximum>(a, b), a, b);
}
Variable minimum(const Variable& a, const Variable& b) {
  return record_extreme("minimum", combine<fn::Minimum>(a, b), a, b);
}

Variable clamp(const Variable& x, double low, double high) {
  require(low <= high, "clamp: the lower bound {} is above the upper bound {}", low, high);
  const Tensor lowest = scalar_like(x, low);
  const Tensor highest = scalar_like(x, high);
  return where(less(x, lowest), lowest, where(greater(x, highest), highest, x));
}

Variable abs(const Variable& x) {
  const Tensor zero = scalar_like(x, 0);
  return x * (greater(x, zero).to(x.dtype()) - less(x, zero));
}

Variable exp(const Variable& x) {
  const Tensor result = map_to(wide_under_autocast(x.dtype()), fn::Exp{}, x.value());
  return record("exp", result, {x},
                [result = Saved(result)](Backward& back) { back.add(0, back.gradient() * back.use_result(result)); });
}

Variable log(const Variable& x) {
  return record("log", map_to(wide_under_autocast(x.dtype()), fn::Log{}, x.value()), {x},
                [x = Saved(x)](Backward& back) { back.add(0, back.gradient() / back.use(x)); });
}

Variable sqrt(const Variable& x) {
  const Tensor result = map_to(floating(x.dtype()), fn::Sqrt{}, x.value());
  return record("sqrt", result, {x}, [result = Saved(result)](Backward& back) {
    back.add(0, back.gradient() * 0.5 / back.use_result(result));
  });
}

Variable pow(const Variable& x, double exponent) {
  const DType dtype = wide_under_autocast(x.dtype());
  if (exponent == 2) return cast(x, dtype) * x;
  return record("pow", map_to(dtype, fn::Power{exponent}, x.value()), {x}, [x = Saved(x), exponent](Backward& back) {
    back.add(0, back.gradient() * pow(back.use(x), exponent == 0 ? 0 : exponent - 1) * exponent);
  });
}

Variable cast(const Variable& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return record("cast", x.value().to(dtype), {x}, [](Backward& back) { back.add(0, back.gradient()); });
}

Tensor less(const Variable& a, const Variable& b) { return map_to(uint8, fn::Less{}, a.value(), b.value()); }
Tensor less_equal(const Variable& a, const Variable& b) { return map_to(uint8, fn::LessEqual{}, a.value(), b.value()); }
Tensor equal(const Variable& a, const Variable& b) { return map_to(uint8, fn::Equal{}, a.value(), b.value()); }
Tensor not_equal(const Variable& a, const Variable& b) { return map_to(uint8, fn::Affine{-1, 1}, equal(a, b)); }

Variable where(const Tensor& condition, const Variable& if_true, const Variable& if_false) {
  const DType dtype = promote(if_true.dtype(), if_false.dtype());
  return record("where", map_to(dtype, fn::Where{}, condition, if_true.value(), if_false.value()), {if_true, if_false},
                [saved = Saved(condition)](Backward& back) {
                  const Tensor mask = back.use(saved).value();
                  const Tensor zero = scalar_like(back.gradient(), 0);
                  if (back.needs(0)) back.add(0, where(mask, back.gradient(), zero));
                  if (back.needs(1)) back.add(1, where(mask, zero, back.gradient()));
                });
}

Tensor scalar_like(const Variable& model, double value) {
  return Tensor::full({}, value, model.dtype(), model.device());
}

}  // namespace paddle_dp
