// The ops on elements, axes and indices.
#include "tests/peers/run_ops.h"

namespace paddle_dp::test {
namespace {

// With "in_place", through the overload for a constant handle.
template <class Assign>
Variable assigned(const Call& c, Assign assign) {
  Variable x = c[0];
  if (c.flag("in_place")) {
    x = x.detach();
    assign(std::as_const(x), c.operand(1));
  } else {
    assign(x, c.operand(1));
  }
  return x;
}

Results both(const Sorted& sorted) { return std::vector<Variable>{sorted.values, sorted.indices}; }

PadMode pad_mode(const Call& c) {
  if (c.says("mode", "reflect")) return PadMode::reflect;
  if (c.says("mode", "replicate")) return PadMode::replicate;
  return c.says("mode", "circular") ? PadMode::circular : PadMode::constant;
}

Variable scattered(const Call& c) {
  return scatter(c[0], c.axis(), c[1].value(), c.operand(2),
                 {c.says("repeats", "last") ? Repeats::last : Repeats::sum});
}

OpTable operators() {
  return {
      {"operator+", [](Call& c) { return c.operand(0) + c.operand(1); }},
      {"operator*", [](Call& c) { return c.operand(0) * c.operand(1); }},
      {"operator/", [](Call& c) { return c.operand(0) / c.operand(1); }},
      {"operator-", [](Call& c) { return c[1] || c.has("1") ? c.operand(0) - c.operand(1) : -c[0]; }},
      {"operator+=", [](Call& c) { return assigned(c, [](auto& x, const Operand& y) { x += y; }); }},
      {"operator-=", [](Call& c) { return assigned(c, [](auto& x, const Operand& y) { x -= y; }); }},
      {"operator*=", [](Call& c) { return assigned(c, [](auto& x, const Operand& y) { x *= y; }); }},
      {"operator/=", [](Call& c) { return assigned(c, [](auto& x, const Operand& y) { x /= y; }); }},
      {"less", [](Call& c) { return less(c.operand(0), c.operand(1)); }},
      {"less_equal", [](Call& c) { return less_equal(c.operand(0), c.operand(1)); }},
      {"greater", [](Call& c) { return greater(c.operand(0), c.operand(1)); }},
      {"greater_equal", [](Call& c) { return greater_equal(c.operand(0), c.operand(1)); }},
      {"equal", [](Call& c) { return equal(c.operand(0), c.operand(1)); }},
      {"not_equal", [](Call& c) { return not_equal(c.operand(0), c.operand(1)); }},
      {"maximum", [](Call& c) { return maximum(c.operand(0), c.operand(1)); }},
      {"minimum", [](Call& c) { return minimum(c.operand(0), c.operand(1)); }},
      {"where", [](Call& c) { return where(c[0].value(), c.operand(1), c.operand(2)); }},
      {"clamp", [](Call& c) { return clamp(c[0], c.operand(1), c.operand(2)); }},
  };
}

OpTable element_ops() {
  return {
      {"abs", [](Call& c) { return abs(c[0]); }},
      {"sign", [](Call& c) { return sign(c[0]); }},
      {"floor", [](Call& c) { return floor(c[0]); }},
      {"round", [](Call& c) { return round(c[0]); }},
      {"exp", [](Call& c) { return exp(c[0]); }},
      {"expm1", [](Call& c) { return expm1(c[0]); }},
      {"log", [](Call& c) { return log(c[0]); }},
      {"log1p", [](Call& c) { return log1p(c[0]); }},
      {"sqrt", [](Call& c) { return sqrt(c[0]); }},
      {"rsqrt", [](Call& c) { return rsqrt(c[0]); }},
      {"sin", [](Call& c) { return sin(c[0]); }},
      {"cos", [](Call& c) { return cos(c[0]); }},
      {"erf", [](Call& c) { return erf(c[0]); }},
      {"relu", [](Call& c) { return relu(c[0]); }},
      {"sigmoid", [](Call& c) { return sigmoid(c[0]); }},
      {"tanh", [](Call& c) { return tanh(c[0]); }},
      {"softplus", [](Call& c) { return softplus(c[0]); }},
      {"silu", [](Call& c) { return silu(c[0]); }},
      {"gelu", [](Call& c) { return gelu(c[0]); }},
      {"gelu_tanh", [](Call& c) { return gelu_tanh(c[0]); }},
      {"leaky_relu", [](Call& c) { return leaky_relu(c[0], c.real("slope")); }},
      {"pow", [](Call& c) { return pow(c[0], c.number("exponent")); }},
      {"cast", [](Call& c) { return cast(c[0], c.tensor("like").dtype()); }},
      {"scalar_like", [](Call& c) { return scalar_like(c[0], c.number("value")); }},
  };
}

OpTable reductions() {
  return {
      {"sum", [](Call& c) { return sum(c[0], c.shape("axes"), c.flag("keep_axes")); }},
      {"mean", [](Call& c) { return mean(c[0], c.shape("axes"), c.flag("keep_axes")); }},
      {"product", [](Call& c) { return product(c[0], c.shape("axes"), c.flag("keep_axes")); }},
      {"max", [](Call& c) { return max(c[0], c.shape("axes"), c.flag("keep_axes")); }},
      {"min", [](Call& c) { return min(c[0], c.shape("axes"), c.flag("keep_axes")); }},
      {"argmax", [](Call& c) { return argmax(c[0], c.axis()); }},
      {"argmin", [](Call& c) { return argmin(c[0], c.axis()); }},
      {"cumsum", [](Call& c) { return cumsum(c[0], c.axis()); }},
      {"softmax", [](Call& c) { return softmax(c[0], c.axis()); }},
      {"log_softmax", [](Call& c) { return log_softmax(c[0], c.axis()); }},
      {"variance",
       [](Call& c) {
         return variance(c[0], c.shape("axes"), {c.integer("correction"), c.flag("keep_axes")});
       }},
      {"log_sum_exp", [](Call& c) { return log_sum_exp(c[0], c.axis(), c.flag("keep_axis")); }},
      {"sum_to", [](Call& c) { return sum_to(c[0], c.shape("shape")); }},
      {"sort", [](Call& c) { return both(sort(c[0], c.axis(), c.flag("descending"))); }},
      {"topk", [](Call& c) { return both(topk(c[0], c.integer("count"), c.axis(), c.flag("largest"))); }},
  };
}

OpTable shape_ops() {
  return {
      {"reshape", [](Call& c) { return reshape(c[0], c.shape("shape")); }},
      {"broadcast_to", [](Call& c) { return broadcast_to(c[0], c.shape("shape")); }},
      {"flatten", [](Call& c) { return flatten(c[0], c.axis()); }},
      {"unsqueeze", [](Call& c) { return unsqueeze(c[0], c.axis()); }},
      {"squeeze", [](Call& c) { return squeeze(c[0], c.axis()); }},
      {"permute", [](Call& c) { return permute(c[0], c.shape("order")); }},
      {"transpose", [](Call& c) { return transpose(c[0], c.axis(), c.integer("other")); }},
      {"slice",
       [](Call& c) { return slice(c[0], c.axis(), c.integer("start"), c.integer("length"), c.integer("step")); }},
      {"operator[]", [](Call& c) { return c[0][c.integer("index")]; }},
      {"split", [](Call& c) { return split(c[0], c.axis(), c.integers("lengths")); }},
      {"concat", [](Call& c) { return concat(c.inputs(), c.axis()); }},
      {"stack", [](Call& c) { return stack(c.inputs(), c.axis()); }},
      {"flip", [](Call& c) { return flip(c[0], c.shape("axes")); }},
      {"repeat", [](Call& c) { return repeat(c[0], c.shape("counts")); }},
      {"repeat_interleave", [](Call& c) { return repeat_interleave(c[0], c.integer("count"), c.axis()); }},
      {"pad",
       [](Call& c) {
         return pad(c[0], c.integers("widths"), {pad_mode(c), c.number("value")});
       }},
      {"tril", [](Call& c) { return tril(c[0], c.integer("diagonal")); }},
      {"triu", [](Call& c) { return triu(c[0], c.integer("diagonal")); }},
  };
}

OpTable indexing_ops() {
  return {
      {"arange", [](Call& c) { return arange(c.integer("count")); }},
      {"one_hot", [](Call& c) { return one_hot(c[0].value(), c.integer("classes")); }},
      {"index_select", [](Call& c) { return index_select(c[0], c.axis(), c[1].value()); }},
      {"masked_select", [](Call& c) { return masked_select(c[0], c[1].value()); }},
      {"gather", [](Call& c) { return gather(c[0], c.axis(), c[1].value()); }},
      {"scatter_add", [](Call& c) { return scatter_add(c[0], c.axis(), c[1].value(), c.operand(2)); }},
      {"scatter", scattered},
  };
}

}  // namespace

OpTable tensor_ops() {
  OpTable ops = operators();
  ops.merge(element_ops());
  ops.merge(reductions());
  ops.merge(shape_ops());
  ops.merge(indexing_ops());
  return ops;
}

}  // namespace paddle_dp::test
