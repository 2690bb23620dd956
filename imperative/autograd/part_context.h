#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// What layers may know of the part of a batch (the micro-batch) that they run on. Whoever runs the training step
/// provides it. Without one, a layer treats its input as the whole batch.
struct PartContext {
  /// Differs from step to step. Random layers mix it into their keys.
  uint64_t step = 0;
  /// int64[samples], if the samples are known.
  Tensor sample_ids;
  /// In a reproducible run, the piece of the batch that the part belongs to.
  int sample_group = 0;
  /// The keys of the random layers that have run in this part, once for each call.
  std::vector<uint64_t> random_calls;
  /// If set, it adds to `totals` those that the same layer has computed on the rest of the batch. `layer` is one of
  /// the caller's parameters, and identifies it.
  std::function<void(const Tensor& totals, const Variable& layer)> add_rest_of_batch;
  /// It gets the tensors that it works with as its argument, and keeps none of the step's, so that a replay can call
  /// it.
  using Change = std::function<void(std::span<const Tensor> values)>;
  /// If set, it takes a change to a layer's `buffers`, and makes it only if the step is applied.
  std::function<void(const Change& change, std::vector<Tensor> values, const std::vector<Variable>& buffers)> defer;

  /// Makes the layers leave their buffers as they are.
  void discard_changes() {
    defer = [](const Change&, const std::vector<Tensor>&, const std::vector<Variable>&) {};
  }

  /// This thread's, or null. The pointer may be assigned.
  static PartContext*& current();
};

/// The buffers with a `BufferMerge` of all living modules that this thread has made.
std::vector<Variable> merged_buffers_of_thread();

/// Makes a context the thread's own for a while.
class PartScope {
 public:
  explicit PartScope(PartContext& context) : outer_(std::exchange(PartContext::current(), &context)) {}
  ~PartScope() { PartContext::current() = outer_; }
  PartScope(const PartScope&) = delete;
  PartScope& operator=(const PartScope&) = delete;

 private:
  PartContext* outer_;
};

}  // namespace paddle_dp
