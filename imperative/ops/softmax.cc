#include "runtime/kernels/softmax.h"

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// The two terms of a `LogSumExp` along `axis`, which they keep with size 1.
struct LogSumTerms {
  LogSumTerms(const Tensor& x, int axis) {
    const Tensor along_last = x.transpose(axis, -1);
    const Shape kept = along_last.shape().with(-1, 1);
    const Tensor terms = Tensor::empty({kept.numel(), 2}, summing_type(x.dtype()), x.device());
    if (x.numel() > 0) launch(LogSumExp{as_rows(along_last.contiguous()).value(), terms});
    if (x.numel() == 0) terms.fill(-INFINITY);
    shift = terms.slice(1, 0, 1).reshape(kept).transpose(axis, -1);
    log_sum = terms.slice(1, 1, 1).reshape(kept).transpose(axis, -1);
  }

  Tensor shift, log_sum;
};

// ONNX's node gives NaN along an axis that holds only minus infinity.
Tensor export_along(onnx::Mapping& graph, std::string_view type, const Variable& x, int axis, const Variable& result,
                    double if_empty) {
  const onnx::Value input = graph.cast(x, result.dtype());
  const onnx::Value largest = graph.add("ReduceMax", {input}, {{"axes", Shape{axis}}});
  const onnx::Value is_empty = graph.add("Equal", {largest, scalar_like(result, -INFINITY)});
  return graph.gives(result, graph.add("Where", {is_empty, scalar_like(result, if_empty),
                                                 graph.add(type, {input}, {{"axis", axis}})}));
}

}  // namespace

Variable softmax(const Variable& x, int axis) {
  axis = axis_of("softmax", x.value(), axis);
  if (onnx::Mapping graph{"softmax"}) return export_along(graph, "Softmax", x, axis, softmax(x, axis), 0);
  const Variable input = transpose(cast(x, wide_under_autocast(x.dtype())), axis, -1);
  const Tensor result = Tensor::empty(input.shape(), input.dtype(), x.device());
  if (result.numel() > 0) launch(Softmax{as_rows(input.value().contiguous()).value(), as_rows(result).value()});
  const auto derivative = [saved = Saved(result)](Backward& back) {
    const Variable p = back.use_result(saved);
    // What was computed from a probability of 0, such as its logarithm, may have an infinite gradient.
    const Variable gradient = where(equal(p, 0), 0, back.gradient());
    back.add(0, p * (gradient - sum(p * gradient, -1, true)));
  };
  return transpose(record("softmax", result, {input}, derivative), axis, -1);
}

Variable log_softmax(const Variable& x, int axis) {
  axis = axis_of("log_softmax", x.value(), axis);
  if (onnx::Mapping graph{"log_softmax"})
    return export_along(graph, "LogSoftmax", x, axis, log_softmax(x, axis), -INFINITY);
  const Variable input = cast(x, floating(x.dtype()));
  const LogSumTerms terms(input.value(), axis);
  const Tensor result =
      (input.value() - terms.shift) - where(equal(terms.log_sum, -INFINITY), 0, terms.log_sum).value();
  const auto derivative = [saved = Saved(result), axis](Backward& back) {
    back.add(0, back.gradient() - exp(back.use_result(saved)) * sum(back.gradient(), axis, true));
  };
  return narrow_like(record("log_softmax", result, {input}, derivative), x);
}

Variable log_sum_exp(const Variable& x, int axis, bool keep_axis) {
  axis = axis_of("log_sum_exp", x.value(), axis);
  if (onnx::Mapping graph{"log_sum_exp"}) {
    const onnx::Attributes along{{"axes", Shape{axis}}, {"keepdims", keep_axis}};
    return graph.gives(log_sum_exp(x, axis, keep_axis),
                       graph.add("ReduceLogSumExp", {graph.cast(x, floating(x.dtype()))}, along));
  }
  const Variable input = cast(x, floating(x.dtype()));
  const LogSumTerms terms(input.value(), axis);
  const Variable kept =
      record("log_sum_exp", terms.shift + terms.log_sum, {input}, [saved = Saved(input), axis](Backward& back) {
        back.add(0, back.gradient() * softmax(widened(back.use(saved)), axis));
      });
  return narrow_like(keep_axis ? kept : squeeze(kept, axis), x);
}

}  // namespace paddle_dp
