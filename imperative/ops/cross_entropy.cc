#include <paddle_dp/loss.h>

#include "imperative/ops/row_ops.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// The labels of a classification loss, with a row for each sample, and how they weigh the classes.
class Labels {
 public:
  Labels(std::string_view op, const Variable& scores, const Variable& labels, const nn::CrossEntropyOptions& options)
      : op_(op), ignored_(options.ignored_label), smoothing_(options.label_smoothing) {
    require_alike(op, {scores});
    const int64_t classes = scores.rank() > 0 ? scores.size(-1) : 0;
    const bool is_soft = is_floating(labels.dtype());
    Shape expected = labels.shape();
    if (!is_soft) expected.push_back(classes);
    require(labels && classes > 0 && scores.shape() == expected,
            "{}: the scores {} do not fit the labels {}; the classes go on the last axis, and labels are integers "
            "without that axis or probabilities with it",
            op, scores.value(), labels.value());
    require(smoothing_ >= 0 && smoothing_ <= 1, "{}: label_smoothing must be between 0 and 1, not {}", op, smoothing_);
    require(!is_soft || !ignored_, "{}: the probabilities {} have no label to ignore", op, labels.value());
    if (const Tensor& weights = options.class_weights) {
      require(weights.shape() == Shape{classes}, "{}: the class weights {} do not fit the scores {}", op, weights,
              scores.value());
      class_weights_ = weights.to(scores.device()).to(summing_type(scores.dtype()));
    }
    if (is_soft) probabilities_ = as_rows(widened(labels));
    if (!is_soft) classes_ = as_indices(op, labels.value(), scores.device()).reshape({labels.value().numel()});
  }

  /// Whether a sample's loss depends only on its own class's probability.
  bool are_plain() const { return classes_ && smoothing_ == 0; }

  /// `rows` with zeros for the ignored samples, whose logits may hold anything.
  Variable without_ignored(const Variable& rows) const {
    return ignored_ ? where(unsqueeze(counted(), 1), rows, 0) : rows;
  }

  /// For plain labels, without the matrix of log-probabilities.
  Loss loss_of_logits(const Variable& rows) const;
  Loss loss_of_log_probabilities(const Variable& rows) const;

 private:
  int64_t ignored_or_unused() const { return ignored_.value_or(INT64_MIN); }
  Tensor counted() const { return not_equal(classes_, ignored_or_unused()); }
  Loss weighted(const Variable& terms, const Variable& smoothing_terms = {}) const;

  std::string_view op_;
  Tensor classes_, class_weights_;
  Variable probabilities_;
  std::optional<int64_t> ignored_;
  double smoothing_;
};

// A class of probability 0 adds nothing where its weight is 0.
Variable times_log(const Variable& weights, const Variable& logarithms) {
  return weights * where(equal(weights, 0) * equal(logarithms, -INFINITY), 0, logarithms);
}

// `terms` are minus each sample's log-probability, and 0 if it is ignored.
Loss Labels::weighted(const Variable& terms, const Variable& smoothing_terms) const {
  if (!class_weights_ && !ignored_ && !smoothing_terms) return Loss(terms);
  const Tensor is_counted = counted();
  const Tensor weights =
      class_weights_ ? take_rows(op_, class_weights_, class_weights_, classes_ * is_counted).value() * is_counted
                     : is_counted;
  Variable total = class_weights_ ? -times_log(weights, -terms) : terms;
  if (smoothing_terms) total = total * (1 - smoothing_) + where(is_counted, smoothing_terms, 0) * smoothing_;
  return {sum(total), sum(class_weights_ ? weights.to(float64) : weights).value()};
}

Loss Labels::loss_of_logits(const Variable& rows) const {
  const auto for_each_row = [&](const Shape& shape) {
    return Tensor::empty(shape, summing_type(rows.dtype()), rows.device());
  };
  const CrossEntropy op{rows.value().contiguous(), for_each_row({rows.size(0), 2}), classes_, ignored_or_unused(),
                        for_each_row({rows.size(0)})};
  launch(op);
  const auto derivative = [ignored = op.ignored, log_sums = op.log_sums, scores = Saved(rows),
                           classes = Saved(classes_)](Backward& back) {
    const Variable x = back.use(scores);
    const Tensor y = back.use(classes).value();
    if (back.is_recorded()) {
      const Variable errors = softmax(widened(x)) - equal(unsqueeze(y, 1), arange(x.size(1), x.device()));
      return back.add(0, where(not_equal(unsqueeze(y, 1), ignored), errors * unsqueeze(back.gradient(), 1), 0));
    }
    const Tensor room = back.room_for(0);
    launch(
        CrossEntropyGradient{x.value().contiguous(), log_sums, y, ignored, back.gradient().value().contiguous(), room});
    back.add(0, room);
  };
  return weighted(record("cross_entropy", op.losses, {rows}, derivative));
}

Loss Labels::loss_of_log_probabilities(const Variable& rows) const {
  const int64_t classes = rows.size(1);
  if (probabilities_) {
    const Variable shares = probabilities_ * (1 - smoothing_) + smoothing_ / static_cast<double>(classes);
    return Loss(-sum(times_log(class_weights_ ? shares * class_weights_ : shares, rows), 1));
  }
  const Tensor is_counted = counted();
  const Tensor columns = take_rows(op_, rows.value(), arange(classes, rows.device()), classes_ * is_counted).value();
  const Tensor positions = arange(rows.size(0), rows.device()) * classes + columns;
  const Variable terms = where(is_counted, -take_distinct_rows(flatten(rows, 0), positions), 0);
  if (smoothing_ == 0) return weighted(terms);
  return weighted(terms, -mean(class_weights_ ? times_log(class_weights_, rows) : rows, 1));
}

}  // namespace

Loss nn::cross_entropy(const Variable& logits, const Variable& labels, const CrossEntropyOptions& options) {
  const Labels targets("cross_entropy", logits, labels, options);
  if (targets.are_plain() && !onnx::is_exporting()) return targets.loss_of_logits(as_rows(logits));
  return targets.loss_of_log_probabilities(log_softmax(widened(targets.without_ignored(as_rows(logits)))));
}

Loss nn::nll_loss(const Variable& log_probabilities, const Variable& labels, const CrossEntropyOptions& options) {
  const Labels targets("nll_loss", log_probabilities, labels, options);
  return targets.loss_of_log_probabilities(widened(as_rows(log_probabilities)));
}

}  // namespace paddle_dp
