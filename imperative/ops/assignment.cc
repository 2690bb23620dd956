#include "imperative/autograd/node.h"
#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

using Operator = Variable (*)(const Operand&, const Operand&);

void assign_in_place(std::string_view op, Operator compute, const Variable& x, const Operand& y) {
  require(NoGrad::is_active() || !(x.requires_grad() || y.variable().requires_grad()),
          "{}: writing into {} in place cannot be recorded. Assign the result to a Variable, as in x = x {} y, or use "
          "NoGrad",
          op, x.value(), op.front());
  const Tensor result = compute(x, y).value();
  require(result.shape() == x.shape() && is_floating(result.dtype()) == is_floating(x.dtype()),
          "{}: the result, {}, cannot be written into {}", op, result, x.value());
  require(!y.number() || y.number()->fits(x.dtype()), "{}: {} cannot hold the number {}", op, x.value(),
          y.number().value_or(0));
  x.value().copy_from(result);
}

Variable& assign(std::string_view op, Operator compute, Variable& x, const Operand& y) {
  if (!x || !autograd::Access::is_model_state(x)) return x = compute(x, y);
  assign_in_place(op, compute, x, y);
  return x;
}

}  // namespace

Variable unchanged(const Variable& x) {
  return x && autograd::Access::is_model_state(x) ? autograd::Access::make(x.value(), autograd::Access::node(x)) : x;
}

Variable& operator+=(Variable& x, const Operand& y) { return assign("+=", operator+, x, y); }
Variable& operator-=(Variable& x, const Operand& y) { return assign("-=", operator-, x, y); }
Variable& operator*=(Variable& x, const Operand& y) { return assign("*=", operator*, x, y); }
Variable& operator/=(Variable& x, const Operand& y) { return assign("/=", operator/, x, y); }

void operator+=(const Variable& x, const Operand& y) { assign_in_place("+=", operator+, x, y); }
void operator-=(const Variable& x, const Operand& y) { assign_in_place("-=", operator-, x, y); }
void operator*=(const Variable& x, const Operand& y) { assign_in_place("*=", operator*, x, y); }
void operator/=(const Variable& x, const Operand& y) { assign_in_place("/=", operator/, x, y); }

}  // namespace paddle_dp
