#include "executor/sync/reducer.h"

#include <utility>

#include "collectives/algorithms/gradient_sum.h"

namespace paddle_dp {
namespace {

// Sums in place, in memory that the ranks of a host share.
class PlainReducer : public Reducer {
 public:
  PlainReducer(const Communicator& world, const ReducedBuffer& buffer)
      : world_(world), slices_(buffer.slices), values_(world.allocate({buffer.length}, buffer.dtype)) {}

  Tensor input() override { return values_; }
  void start(bool in_background) override { work_ = start_gradient_sum(world_, values_, slices_, in_background); }
  Tensor finish() override {
    reset();
    return values_;
  }
  void reset() override { std::exchange(work_, {}).wait(); }

 private:
  Communicator world_;
  Lengths slices_;
  Tensor values_;
  Work work_;
};

// Rounds the gradients to 16 bits, and has another reducer sum those.
class HalfReducer : public Reducer {
 public:
  HalfReducer(std::unique_ptr<Reducer> inner, Tensor values) : inner_(std::move(inner)), values_(std::move(values)) {}

  Tensor input() override { return values_; }
  void end_group() override {
    inner_->input().copy_from(values_);
    inner_->end_group();
  }
  void start(bool in_background) override { inner_->start(in_background); }
  Tensor finish() override {
    values_.copy_from(inner_->finish());
    return values_;
  }
  void reset() override { inner_->reset(); }

 private:
  std::unique_ptr<Reducer> inner_;
  Tensor values_;
};

}  // namespace

std::unique_ptr<Reducer> make_reducer(const Communicator& world, const Plan& plan, const ReducedBuffer& buffer) {
  const ReducedBuffer wire{buffer.length, plan.wire_dtype.value_or(buffer.dtype), buffer.slices};
  std::unique_ptr<Reducer> reducer =
      plan.groups > 0 ? make_tree_reducer(world, plan.groups, wire) : std::make_unique<PlainReducer>(world, wire);
  if (wire.dtype == buffer.dtype) return reducer;
  return std::make_unique<HalfReducer>(std::move(reducer),
                                       Tensor::zeros({buffer.length}, buffer.dtype, world.device()));
}

}  // namespace paddle_dp
