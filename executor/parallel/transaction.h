#pragma once

#include <chrono>

#include <paddle_dp/trace.h>

#include "executor/parallel/fixed_order.h"
#include "executor/parallel/replica.h"
#include "imperative/autograd/part_context.h"

namespace paddle_dp {

/// One step on one rank. Two small exchanges make it one transaction for all ranks.
///
/// The opening sums the samples and the requests to stop or to save. Backward then weighs each loss by scale / samples,
/// and buckets carry plain sums. The closing sums the losses, their true count, the vetoes, which parameters were used,
/// and each rank's share of the summed gradients' squares. Every rank draws the same conclusion from it, and only
/// then does anything lasting change.
///
/// In a reproducible run, the parts come shard by shard. Each shard is computed as if alone, on one thread, and every
/// sum over shards has a fixed order.
class Transaction {
 public:
  /// Collective: the opening.
  Transaction(std::shared_ptr<Replica> replica, std::vector<Batch> parts);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  /// On all ranks together.
  int64_t samples() const { return samples_; }
  bool stop_was_requested() const { return stop_requested_; }
  bool is_committed() const { return committed_; }

  size_t part_count() const { return parts_.size(); }
  const Batch& enter_part(size_t index);
  void backward(const Loss& loss);
  void veto();
  void reduce_gradients();
  StepResult commit();

 private:
  struct Closing {
    Mean loss;
    bool vetoed = false;
    int ranks_that_edited = 0;
    bool rates_differ = false;
    std::vector<double> squared_norms;  // Empty after `reduce_gradients`, as the program may change the gradients.
    double gradient_scale = 0;          // Turns the summed gradients into the true ones.
  };

  struct PartLoss {
    Tensor sum, count;
    int shard;
  };

  void require_own_shards() const;
  void end_shards_before(int64_t shard);
  int64_t loss_fields() const;
  void require_open(std::string_view call) const;
  void leave_part();
  Tensor measure(bool with_norms) const;
  Closing close(bool whole_sums);
  void update(StepResult& result);
  NonFiniteCause find_cause() const;
  void release() noexcept;

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  RecordEvent step_scope_{"step", EventType::step};
  std::optional<RecordEvent> forward_scope_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
  std::shared_ptr<Replica> replica_;
  std::vector<Batch> parts_;
  PartContext context_;
  int64_t samples_ = 0;
  double loss_scale_ = 1;
  size_t backward_calls_ = 0;
  int shard_ = 0;
  ShardSums shard_sums_{replica_->optimizer.parameters()};
  const int threads_at_start_ = cpu_threads();
  std::vector<PartLoss> losses_;  // Read at the closing, so that a card is waited for once.
  std::vector<std::function<void()>> deferred_;
  std::optional<Closing> closing_;
  // After a step that was not finite, the next looks at this rank's own gradients before they are summed.
  const bool is_watched_ = replica_->non_finite_steps.count() > 0;
  bool has_bad_gradient_ = false;
  bool stop_requested_ = false, vetoed_ = false, committed_ = false;
};

}  // namespace paddle_dp
