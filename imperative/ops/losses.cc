#include <paddle_dp/loss.h>

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

void require_same_shape(std::string_view op, const Variable& predictions, const Variable& targets) {
  require(predictions.shape() == targets.shape(), "{}: the predictions {} and the targets {} differ in shape", op,
          predictions.shape(), targets.shape());
}

}  // namespace

Loss::Loss(const Variable& terms) : Loss(paddle_dp::sum(widened(terms)), terms.value().numel()) {}

Loss::Loss(const Variable& sum, int64_t count) : Loss(sum, Tensor::from<int64_t>({count})) {
  require(count >= 0, "a loss cannot count {} samples", count);
}

Loss::Loss(const Variable& sum, const Tensor& count) {
  require(sum && count && sum.value().numel() == 1 && count.numel() == 1,
          "a loss needs a sum and a count of one element each, not {} and {}", sum.value(), count);
  sum_ = reshape(widened(sum), {});
  count_ = count.reshape({});
}

Variable Loss::mean() const {
  if (count_.device().is_cpu() && !onnx::is_exporting()) return sum_ / (count_.item() == 0 ? 1 : count_.item());
  return sum_ / cast(where(count_, count_, 1), sum_.dtype());
}

Loss nn::kl_divergence(const Variable& log_probabilities, const Variable& targets, const KlDivergenceOptions& options) {
  require_same_shape("kl_divergence", log_probabilities, targets);
  axis_of("kl_divergence", targets.value(), -1);
  const Variable given = widened(targets);
  const Variable shares = options.log_targets ? exp(given) : given;
  // A class without a share adds nothing, whatever the logarithms are.
  const Tensor is_absent = equal(shares, 0);
  const Variable log_shares = options.log_targets ? given : log(where(is_absent, 1, given));
  return Loss(sum(shares * where(is_absent, 0, log_shares - log_probabilities), -1));
}

Loss nn::binary_cross_entropy_with_logits(const Variable& logits, const Variable& targets) {
  require_same_shape("binary_cross_entropy_with_logits", logits, targets);
  const DType dtype = summing_type(promote(logits.dtype(), targets.dtype()));
  const auto derivative = [saved_logits = Saved(logits), saved_targets = Saved(targets), dtype](Backward& back) {
    const Variable x = cast(back.use(saved_logits), dtype);
    if (back.needs(0)) back.add(0, back.gradient() * (sigmoid(x) - back.use(saved_targets)));
    if (back.needs(1)) back.add(1, -back.gradient() * x);
  };
  const auto mapping = [](const ElementMapping::Terms& in) {
    return in("Sub", {in("Softplus", {in.inputs[0]}), in("Mul", in.inputs)});
  };
  return Loss(record("binary_cross_entropy_with_logits",
                     map_as(mapping, dtype, fn::BinaryCrossEntropy{}, logits.value(), targets.value()),
                     {logits, targets}, derivative));
}

Loss nn::mse_loss(const Variable& predictions, const Variable& targets) {
  require_same_shape("mse_loss", predictions, targets);
  return Loss(pow(widened(predictions) - targets, 2));
}

Loss nn::l1_loss(const Variable& predictions, const Variable& targets) {
  require_same_shape("l1_loss", predictions, targets);
  return Loss(abs(widened(predictions) - targets));
}

Loss nn::huber_loss(const Variable& predictions, const Variable& targets, double delta) {
  require_same_shape("huber_loss", predictions, targets);
  require(delta > 0, "huber_loss: delta must be positive, not {}, for {}", delta, predictions.value());
  const Variable error = widened(predictions) - targets;
  const Variable bounded = clamp(error, -delta, delta);
  return Loss(bounded * (error - bounded * 0.5));
}

}  // namespace paddle_dp
