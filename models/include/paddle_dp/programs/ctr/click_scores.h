#pragma once

#include <paddle_dp/programs/ctr/click_data.h>

namespace paddle_dp::models {

/// The loss and the metrics that the flags ask for, on the logits that `forward` gives.
Task click_task(const ClickFlags& flags, const ModelCard& card, std::function<Variable(const Batch&)> forward);

/// Scores a trained model on the best data that there is: `--test`, the held-out samples, or else the training data.
/// A pipe cannot be read again, so there each sample is scored just before it is trained on (progressive validation).
class ClickScores {
 public:
  /// `data` must outlive it.
  ClickScores(const ClickData& data, Task task) : data_(data), task_(std::move(task)) {}

  /// The task to train with. This must outlive it.
  Task training_task();
  /// "test", "held-out", "training" or "progressive".
  std::string scored_on() const;
  /// Collective. It adds "baseline_loss", that of always predicting the samples' own click rate.
  Scores finish(const Communicator& world, const nn::Module& model) const;

 private:
  const ClickData& data_;
  Task task_;
  Mean progressive_loss_;
};

}  // namespace paddle_dp::models
