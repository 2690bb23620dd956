#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// A number is rounded to a floating tensor's type, so that a float32 0.1 equals 0.1. Beside integers it stays exact.
Tensor for_comparison(const Operand& operand, const Operand& other) {
  const std::optional<Scalar>& number = operand.number();
  if (!number) return operand.variable().value();
  const Tensor& tensor = other.variable().value();
  if (tensor && is_floating(tensor.dtype())) return scalar_like(tensor, *number);
  return Tensor::full({}, *number, number->whole() ? int64 : float64, tensor.device());
}

template <class Function>
Tensor compare(std::string_view op, const char* node, const Operand& a, const Operand& b, bool swaps = false) {
  broadcast_shapes(op, a.variable().shape(), b.variable().shape());
  const Tensor first = for_comparison(a, b);
  const Tensor second = for_comparison(b, a);
  onnx::Mapping graph(op);
  Tensor mask = map_to(uint8, Function{}, swaps ? second : first, swaps ? first : second);
  if (!graph) return mask;
  const DType dtype = type_in_onnx(promote(first.dtype(), second.dtype()));
  const onnx::Value left = graph.cast(swaps ? second : first, dtype), right = graph.cast(swaps ? first : second, dtype);
  return graph.gives(mask, graph.cast(graph.add(node, {left, right}), uint8));
}

// The type of a choice between the two. Unlike arithmetic, it cannot leave the range of a uint8 that holds both.
DType type_of_choice(const Operand& a, const Operand& b) {
  const std::optional<Scalar>& number = a.number() ? a.number() : b.number();
  const Variable& tensor = a.number() ? b.variable() : a.variable();
  return number && tensor && number->is_integer() && number->fits(tensor.dtype()) ? tensor.dtype() : promote(a, b);
}

template <class Function>
Variable choose_extreme(const char* node, const Operand& first, const Operand& second,
                        Tensor (*loses)(const Operand&, const Operand&)) {
  const DType dtype = type_of_choice(first, second);
  const Variable a = as_variable(Function::name, first, dtype, device_of(first, second));
  const Variable b = as_variable(Function::name, second, dtype, device_of(first, second));
  return record(Function::name, map_as(node, dtype, Function{}, a.value(), b.value()), {a, b},
                [saved = std::array{Saved(a), Saved(b)}, loses](Backward& back) {
                  const std::array inputs{back.use(saved[0]), back.use(saved[1])};
                  const Variable share = where(equal(inputs[0], inputs[1]), back.gradient() * 0.5, back.gradient());
                  for (int i = 0; i < 2; ++i) {
                    if (back.needs(i)) back.add(i, where(loses(inputs[i], inputs[1 - i]), 0, share));
                  }
                });
}

Variable apply_bound(const Variable& x, const Operand& bound, Tensor (*is_beyond)(const Operand&, const Operand&)) {
  const std::optional<Scalar>& number = bound.number();
  broadcast_shapes("clamp", x.shape(), bound.variable().shape());
  // A bound that is NaN wins, as in `maximum`.
  if (!number) return where(maximum(is_beyond(x, bound), not_equal(bound, bound)), bound, x);
  if (number->fits(x.dtype())) return where(is_beyond(x, bound), scalar_like(x, *number), x);
  // A whole or infinite bound that an integer type cannot hold lies beyond all its values, on one side.
  const bool is_out_of_reach = std::trunc(number->real()) == number->real() && is_beyond(0, bound).item() == 0;
  return is_out_of_reach ? x.value().clone() : where(is_beyond(x, bound), bound, x);
}

}  // namespace

Tensor less(const Operand& a, const Operand& b) { return compare<fn::Less>("less", "Less", a, b); }
Tensor less_equal(const Operand& a, const Operand& b) {
  return compare<fn::LessEqual>("less_equal", "LessOrEqual", a, b);
}
Tensor greater(const Operand& a, const Operand& b) { return compare<fn::Less>("greater", "Less", a, b, true); }
Tensor greater_equal(const Operand& a, const Operand& b) {
  return compare<fn::LessEqual>("greater_equal", "LessOrEqual", a, b, true);
}
Tensor equal(const Operand& a, const Operand& b) { return compare<fn::Equal>("equal", "Equal", a, b); }
Tensor not_equal(const Operand& a, const Operand& b) {
  const Tensor is_equal = compare<fn::Equal>("not_equal", "Equal", a, b);
  onnx::Mapping graph("not_equal");
  Tensor mask = map_to(uint8, fn::Affine{-1, 1}, is_equal);
  return graph ? graph.gives(mask, graph.cast(graph.add("Not", {graph.cast(is_equal, bool8)}), uint8)) : mask;
}

Variable where(const Variable& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = type_of_choice(if_true, if_false);
  const Variable a = as_variable("where", if_true, dtype, condition.device());
  const Variable b = as_variable("where", if_false, dtype, condition.device());
  // A floating condition would make the kernel round integers.
  const Tensor mask = is_floating(condition.dtype()) && condition ? not_equal(condition, 0) : condition.value();
  const auto mapping = [&](const ElementMapping::Terms& in) {
    return in("Where", {in.graph.cast(mask, bool8), in.inputs[1], in.inputs[2]});
  };
  return record("where", map_as(mapping, dtype, fn::Where{}, mask, a.value(), b.value()), {a, b},
                [saved = Saved(mask)](Backward& back) {
                  if (back.needs(0)) back.add(0, where(back.use(saved).value(), back.gradient(), 0));
                  if (back.needs(1)) back.add(1, where(back.use(saved).value(), 0, back.gradient()));
                });
}

Variable maximum(const Operand& a, const Operand& b) { return choose_extreme<fn::Maximum>("Max", a, b, less); }
Variable minimum(const Operand& a, const Operand& b) { return choose_extreme<fn::Minimum>("Min", a, b, greater); }

Variable clamp(const Variable& x, const Operand& low, const Operand& high) {
  const double lowest = low.number().value_or(-INFINITY).real();
  const double highest = high.number().value_or(INFINITY).real();
  require(lowest <= highest, "clamp: the lower bound {} is above the upper bound {}, for {}", lowest, highest,
          x.value());
  return apply_bound(apply_bound(x, low, less), high, greater);
}

}  // namespace paddle_dp
