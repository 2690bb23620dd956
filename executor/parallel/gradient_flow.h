#pragma once

#include "executor/parallel/buckets.h"
#include "executor/parallel/dgc.h"

namespace paddle_dp {

/// The way from each rank's gradients to every rank's new weights.
///
/// In a sharded update, a rank gets one slice of each bucket's sum and its own rows of each table's. It updates those,
/// with optimizer state for them alone, and sends the new weights to all. Otherwise every rank gets and updates
/// everything: in a reproducible run, under compression, and for a table whose idle rows move too.
class GradientFlow {
 public:
  GradientFlow(const Communicator& world, const Optimizer& optimizer, const DataParallelOptions& options);

  /// Before a step. Collective if the parameters that travel in buckets have changed: it lays those out anew.
  void prepare(int64_t step);
  void expect_last_backward();
  /// Ends a step, whether or not it was summed.
  void abandon() noexcept;

  /// Collective. With `whole`, every rank gets all of every sum even in a sharded update.
  void sum(bool whole);
  /// Says that some rank had a gradient for the parameter, so that this one has too from now on.
  void adopt_sum(const Variable& parameter) const;
  /// After `sum`: for each of the optimizer's parameters, values whose squares add up over the ranks to its gradient's.
  /// Those under DGC are each rank's own gradient.
  std::vector<Tensor> own_terms_of_norms() const;
  /// Collective, after `sum`. It spends the gradients.
  UpdateResult update(const UpdateOptions& options);

  /// The order of the buckets, once a backward has shown it. It is kept while the same parameters train.
  const std::vector<Variable>& learned_order() const { return learned_order_; }
  /// After the optimizer's state has been replaced: takes the order that went with it.
  void restart(std::vector<Variable> learned_order);

 private:
  bool shards() const { return bucket_options_.sum == BucketOptions::Sum::sliced; }
  void lay_out(std::vector<Variable> order);
  void let_tables_keep_factors(bool may) const;
  void learn_order();
  void assign_shares();
  const std::optional<Share>& share_of(size_t parameter) const { return optimizer_.state().slots[parameter].share; }
  void publish(const std::vector<Variable>& tables) const;

  Communicator world_;
  Optimizer optimizer_;
  BucketOptions bucket_options_;
  std::optional<Dgc> dgc_;
  int64_t step_ = 0;
  std::vector<Variable> bucketed_;  // In the optimizer's order.
  std::vector<Variable> order_, learned_order_;
  std::optional<Buckets> buckets_;
  bool is_learning_ = false, shares_are_stale_ = true;
  bool sums_are_whole_ = false;
};

}  // namespace paddle_dp
