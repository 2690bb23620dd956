// Dense gradients are all-reduced in buckets, and every rank updates every weight, as in PyTorch's DDP.
#include "executor/sync/bucket.h"
#include "executor/sync/strategies.h"

namespace paddle_dp {
namespace {

class Replicated : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  void end_group() override { std::ranges::for_each(buckets_, &Bucket::end_group); }

  void reduce(bool whole) override {
    for (const auto& bucket : buckets_) bucket->hand_out_sums(whole);
  }

 private:
  std::vector<std::unique_ptr<Bucket>> buckets_ = Bucket::fill(context(), members(), Bucket::Sum::all_reduce);
};

}  // namespace

constinit const Strategy replicated_strategy = Strategy::of<Replicated>("replicated");

}  // namespace paddle_dp
