// ZeRO stage 1 (Rajbhandari and others, 2020). Dense gradients are reduce-scattered in buckets. Each rank updates one
// slice of the weights, and keeps optimizer state for that slice alone. The slices are then all-gathered. That moves as
// many bytes as an all-reduce, while the update's time and memory fall with the ranks.
#include "executor/sync/bucket.h"
#include "executor/sync/strategies.h"

namespace paddle_dp {
namespace {

class ShardedUpdate : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  void end_group() override { std::ranges::for_each(buckets_, &Bucket::end_group); }

  void reduce(bool whole) override {
    for (const auto& bucket : buckets_) bucket->hand_out_sums(whole);
  }

  void publish() override { std::ranges::for_each(buckets_, &Bucket::gather_weights); }

 private:
  std::vector<std::unique_ptr<Bucket>> buckets_ = Bucket::fill(context(), members(), Bucket::Sum::reduce_scatter);
};

}  // namespace

constinit const Strategy sharded_update_strategy = Strategy::of<ShardedUpdate>("sharded update");

}  // namespace paddle_dp
