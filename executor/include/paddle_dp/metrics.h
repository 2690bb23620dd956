#pragma once

#include <map>
#include <string>

#include <paddle_dp/data.h>
#include <paddle_dp/loss.h>

namespace paddle_dp {

/// A mean that keeps its sum and count, so that means of unequal shares combine exactly.
struct Mean {
  double sum = 0;
  double count = 0;

  void add(double value) { add(Mean{value, 1}); }
  void add(const Mean& other) { *this = {sum + other.sum, count + other.count}; }
  void add(const Loss& loss) { add(Mean{loss.sum().item(), loss.count().item()}); }
  /// NaN if nothing was added.
  double value() const { return sum / count; }
  /// Collective: the mean of what all ranks have added.
  Mean across(const Communicator& world) const;
};

/// The share of `labels` that have the highest of their `scores`[..., classes].
Mean accuracy(const Variable& scores, const Tensor& labels);

/// Results by name. An undefined one is NaN.
using Scores = std::map<std::string, double, std::less<>>;

/// Something that a `Trainer` measures while it evaluates.
class Metric {
 public:
  virtual ~Metric() = default;
  /// `output` is the model's for `batch`, which may have no samples.
  virtual void add(const Tensor& output, const Batch& batch) = 0;
  /// Collective: the scores of what all ranks have added since the last call.
  virtual Scores finish(const Communicator& world) = 0;
};

/// Reports "accuracy" against one field of the batches.
class Accuracy : public Metric {
 public:
  explicit Accuracy(std::string label_field = "labels") : label_field_(std::move(label_field)) {}
  void add(const Tensor& output, const Batch& batch) override;
  Scores finish(const Communicator& world) override;

 private:
  std::string label_field_;
  Mean correct_;
};

}  // namespace paddle_dp
