#pragma once

#include <optional>
#include <string>

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// A loss is a sum and a count. Ranks add up both, so that every sample or token of a global batch weighs the same,
/// however it was shared out.
class Loss {
 public:
  /// From the loss of each sample or token.
  explicit Loss(const Variable& terms);
  Loss(const Variable& sum, int64_t count);
  /// For a count of one element that was computed on the device. It may be a sum of weights.
  Loss(const Variable& sum, const Tensor& count);

  const Variable& sum() const { return sum_; }
  const Tensor& count() const { return count_; }
  /// 0 if the count is 0.
  Variable mean() const;
  double item() const { return mean().item(); }
  /// Of the mean.
  void backward() const { mean().backward(); }

 private:
  Variable sum_;
  Tensor count_;
};

/// One of several losses that are trained together. Their total is the sum of each one's mean times its weight, and
/// each mean has its own count, such as the masked tokens for one and the sentences for another.
struct LossTerm {
  std::string name;
  Loss loss;
  double weight = 1;
};

/// Losses are computed in float32 or float64, whatever their inputs.
namespace nn {

struct CrossEntropyOptions {
  /// Samples with this label add nothing to the sum or the count.
  std::optional<int64_t> ignored_label{};
  /// The share of each label that is spread evenly over all classes.
  double label_smoothing = 0;
  /// [classes]. With integer labels, the count is the sum of the labels' weights, as in PyTorch.
  Tensor class_weights{};
};
/// `logits` is [..., classes]. `labels` holds integers in its shape without the last axis, or else the classes'
/// probabilities in its own shape (soft labels).
Loss cross_entropy(const Variable& logits, const Variable& labels, const CrossEntropyOptions& options = {});
/// The same from log-probabilities.
Loss nll_loss(const Variable& log_probabilities, const Variable& labels, const CrossEntropyOptions& options = {});

/// `cross_entropy(linear(x, weight, bias), labels)` for integer labels and very many classes. The logits exist for only
/// a few hundred samples at a time (a few thousand on a card). The CPU computes none for those with the ignored label.
/// `bias` may be undefined.
Loss linear_cross_entropy(const Variable& x, const Variable& weight, const Variable& bias, const Tensor& labels,
                          std::optional<int64_t> ignored_label = {});

struct KlDivergenceOptions {
  /// Whether the targets are log-probabilities too.
  bool log_targets = false;
};
/// KL(targets, predictions) for distributions on the last axis. It counts the distributions, so for a matrix its mean
/// is PyTorch's "batchmean".
Loss kl_divergence(const Variable& log_probabilities, const Variable& targets, const KlDivergenceOptions& options = {});

/// These count every element; both arguments have one shape.
Loss binary_cross_entropy_with_logits(const Variable& logits, const Variable& targets);
Loss mse_loss(const Variable& predictions, const Variable& targets);
Loss l1_loss(const Variable& predictions, const Variable& targets);
Loss huber_loss(const Variable& predictions, const Variable& targets, double delta = 1);

}  // namespace nn
}  // namespace paddle_dp
