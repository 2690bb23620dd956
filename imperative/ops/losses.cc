#include <paddle_dp/loss.h>

#include "imperative/ops/support.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// Logits and labels as a matrix and a vector.
struct LabelledRows {
  LabelledRows(std::string_view op, const Variable& scores, const Tensor& classes,
               const nn::CrossEntropyOptions& options)
      : labels(as_indices(op, classes, scores.device()).reshape({classes.numel()})), ignored(options.ignored_label) {
    require_alike(op, {scores});
    Shape expected = classes.shape();
    expected.push_back(scores.rank() > 0 ? std::max<int64_t>(scores.size(-1), 1) : 1);
    require(scores.shape() == expected, "{}: the scores {} do not fit the labels {}; the classes go on the last axis",
            op, scores.shape(), classes.shape());
    rows = reshape(scores, {labels.numel(), scores.size(-1)});
  }

  int64_t ignored_or_unused() const { return ignored.value_or(INT64_MIN); }
  Tensor counted() const { return not_equal(labels, Tensor::from<int64_t>({ignored_or_unused()}).to(labels.device())); }
  Loss loss_of(const Variable& terms) const { return ignored ? Loss(sum(terms), sum(counted()).value()) : Loss(terms); }

  Variable rows;
  Tensor labels;
  std::optional<int64_t> ignored;
};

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
  return count_.device().is_cpu() ? sum_ / std::max(count_.item(), 1.0)
                                  : sum_ / maximum(count_, scalar_like(count_, 1));
}

Loss nn::cross_entropy(const Variable& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  LabelledRows in("cross_entropy", logits, labels, options);
  const Variable rows = std::exchange(in.rows, {});
  const auto one_for_each_row = [&] {
    return Tensor::empty({rows.size(0)}, summing_type(rows.dtype()), rows.device());
  };
  const CrossEntropy op{rows.value().contiguous(), one_for_each_row(), in.labels, in.ignored_or_unused(),
                        one_for_each_row()};
  launch(LogSumExp{op.logits, op.log_sums});
  launch(op);
  const auto derivative = [in, log_sums = op.log_sums, scores = Saved(rows),
                           classes = Saved(in.labels)](Backward& back) {
    const Variable x = back.use(scores);
    const Tensor y = back.use(classes).value();
    if (back.is_recorded()) {
      const Tensor one_hot = equal(unsqueeze(y, 1), arange(x.size(1), x.device()));
      return back.add(0, (softmax(widened(x)) - one_hot) * unsqueeze(back.gradient() * in.counted(), 1));
    }
    const Tensor room = back.room_for(0);
    launch(CrossEntropyGradient{x.value().contiguous(), log_sums, y, in.ignored_or_unused(),
                                back.gradient().value().contiguous(), room});
    back.add(0, room);
  };
  return in.loss_of(record("cross_entropy", op.losses, {rows}, derivative));
}

Loss nn::nll_loss(const Variable& log_probabilities, const Tensor& labels, const CrossEntropyOptions& options) {
  const LabelledRows in("nll_loss", log_probabilities, labels, options);
  const Tensor counted = in.counted();
  const Variable chosen = widened(squeeze(gather(in.rows, 1, unsqueeze(in.labels * counted, 1).value()), 1));
  return in.loss_of(where(counted, -chosen, scalar_like(chosen, 0)));
}

Loss nn::binary_cross_entropy_with_logits(const Variable& logits, const Variable& targets) {
  require_same_shape("binary_cross_entropy_with_logits", logits, targets);
  const Variable x = widened(logits);
  return Loss(softplus(x) - x * targets);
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
  const Variable error = widened(predictions) - targets;
  const Variable bounded = clamp(error, -delta, delta);
  return Loss(bounded * (error - bounded * 0.5));
}

}  // namespace paddle_dp
