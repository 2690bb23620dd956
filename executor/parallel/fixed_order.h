#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/variable.h>

// The one summation tree of a reproducible step: it pairs neighbouring shards, then neighbouring pairs, and so on.
// A rank holds a whole subtree, and sums it alone; the ranks' sums then meet in the rest of the tree. Engines only move
// the terms, since none promises an order for its own sums.
namespace paddle_dp {

/// Sums the gradients of this rank's shards, as they come one after another.
class ShardSums {
 public:
  explicit ShardSums(const std::vector<Variable>& parameters) : parameters_(parameters) {}

  /// The shards that have ended.
  int64_t count() const { return count_; }
  /// Takes the parameters' gradients as the next shard's. After the last of a power of two, they hold the total.
  void end_shard(bool is_last);

 private:
  const std::vector<Variable>& parameters_;
  std::vector<std::vector<Gradient>> subtrees_;  // Whole ones that wait for their neighbour, the largest first.
  int64_t count_ = 0;
};

/// Collective: `all_reduce` of a contiguous tensor, in that tree.
void sum_in_fixed_order(const Communicator& world, const Tensor& tensor);
[[nodiscard]] SelectedRows sum_in_fixed_order(const Communicator& world, const SelectedRows& sparse);

}  // namespace paddle_dp
