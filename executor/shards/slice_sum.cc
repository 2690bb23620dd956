#include "executor/shards/slice_sum.h"

#include "collectives/algorithms/gradient_sum.h"
#include "executor/state/agreement.h"
#include "executor/sync/sum_tree.h"

namespace paddle_dp {
namespace {

// A round is a reduce-scatter among the holders of one copy, in the background where something else can do the work.
// If there are several copies, their sums meet once, in the end.
class PlainSliceSum final : public SliceSum {
 public:
  PlainSliceSum(const FlatWeights& weights, DType wire)
      : ranks_(weights.groups().holders),
        twins_(weights.groups().twins),
        slices_(weights.held_lengths()),
        slices_of_twins_(weights.slices_of_twins()),
        wire_(wire),
        total_(Tensor::zeros({slices_[ranks_.rank()]}, weights.dtype(), ranks_.device())) {}

  void add(const Tensor& gradients, GradientTerm /*term*/) override {
    const Tensor sent = gradients.to(wire_);
    if (!has_total_ && wire_ == total_.dtype()) {
      has_total_ = true;
      if (!ranks_.overlaps()) return reduce_scatter(ranks_, sent, total_, ReduceOp::sum, slices_);
      work_ = start_reduce_scatter(ranks_, sent, total_, ReduceOp::sum, slices_);
      return;
    }
    received_ = own_part(ranks_, sent, slices_);
    work_ = start_gradient_sum(ranks_, sent, slices_, ranks_.overlaps());
    if (!ranks_.overlaps()) wait();
  }

  void wait() override {
    std::exchange(work_, {}).wait();
    if (const Tensor term = std::exchange(received_, {}))
      std::exchange(has_total_, true) ? add_in_place(total_, term.to(total_.dtype())) : total_.copy_from(term);
  }

  Tensor finish() override {
    wait();
    if (!has_total_) total_.fill(0);
    if (twins_.size() == 1) return total_;
    const Tensor sent = total_.to(wire_);
    start_gradient_sum(twins_, sent, slices_of_twins_, /*in_background=*/false).wait();
    Tensor own = own_part(twins_, total_, slices_of_twins_);
    own.copy_from(own_part(twins_, sent, slices_of_twins_));
    return own;
  }

  void reset() override {
    has_total_ = false;
    received_ = {};
    std::exchange(work_, {}).wait();
  }

 private:
  Communicator ranks_, twins_;
  Lengths slices_, slices_of_twins_;
  DType wire_;
  Tensor total_, received_;
  bool has_total_ = false;
  Work work_;
};

// The ranks only move the terms. The slice's owner adds up each sample group's in order, and the groups in the tree of
// sum_tree.h. A subtree's sum is kept until its sibling is complete, so with more groups than ranks, several are.
class TreeSliceSum final : public SliceSum {
 public:
  TreeSliceSum(const FlatWeights& weights, DType wire, int groups)
      : ranks_(weights.groups().all),
        slices_(weights.slices()),
        dtype_(weights.dtype()),
        wire_(wire),
        groups_(groups) {}

  void add(const Tensor& gradients, GradientTerm term) override {
    const std::vector<GradientTerm> terms = value_of_each_rank(ranks_, term);
    const int64_t length = slices_[ranks_.rank()];
    const Tensor received = Tensor::empty({ranks_.size(), length}, wire_, ranks_.device());
    all_to_all(ranks_, gradients.to(wire_), received.reshape({received.numel()}), slices_,
               Lengths(ranks_.size(), length));
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      if (terms[rank].group >= 0) take(terms[rank], received[rank]);
    }
  }

  Tensor finish() override {
    TreeSum<Tensor> tree(groups_);
    const auto add_any = [](Tensor& sum, const Tensor& term) {
      if (sum && term) add_in_place(sum, term);
      if (!sum) sum = term;
    };
    for (int64_t group = 0; group < groups_;) {
      const Subtree next = subtrees_.contains(group) ? subtrees_.at(group) : Subtree{{group, 1}};
      tree.push(next.groups, next.sum, add_any);
      group += next.groups.length;
    }
    subtrees_.clear();
    const Tensor& total = tree.terms()[0];
    return total ? total.to(dtype_) : Tensor::zeros({slices_[ranks_.rank()]}, dtype_, ranks_.device());
  }

  void reset() override { subtrees_.clear(); }

 private:
  struct Subtree {
    Range groups;
    Tensor sum{};
    bool is_complete = false;
  };

  void take(GradientTerm term, const Tensor& values) {
    auto own = subtrees_.upper_bound(term.group);
    if (own != subtrees_.begin() && term.group < std::prev(own)->first + std::prev(own)->second.groups.length) {
      add_in_place((--own)->second.sum, values);
    } else {
      own = subtrees_.emplace(term.group, Subtree{{term.group, 1}, values.clone()}).first;
    }
    own->second.is_complete |= term.is_last != 0;
    while (true) {
      if (own != subtrees_.begin() && merge_with_next(std::prev(own), own)) continue;
      if (!merge_with_next(own, own)) return;
    }
  }

  // If it merges them, `merged` is set to the result.
  bool merge_with_next(std::map<int64_t, Subtree>::iterator left, std::map<int64_t, Subtree>::iterator& merged) {
    const auto right = std::next(left);
    if (right == subtrees_.end() || !left->second.is_complete || !right->second.is_complete ||
        !are_siblings(left->second.groups, right->second.groups, groups_))
      return false;
    add_in_place(left->second.sum, right->second.sum);
    left->second.groups.length += right->second.groups.length;
    subtrees_.erase(right);
    merged = left;
    return true;
  }

  Communicator ranks_;
  Lengths slices_;
  DType dtype_, wire_;
  int groups_;
  std::map<int64_t, Subtree> subtrees_;  // By their first group.
};

}  // namespace

std::unique_ptr<SliceSum> SliceSum::make(const FlatWeights& weights, const Plan& plan) {
  const DType wire = plan.wire_dtype.value_or(weights.dtype());
  if (plan.groups > 0) return std::make_unique<TreeSliceSum>(weights, wire, plan.groups);
  return std::make_unique<PlainSliceSum>(weights, wire);
}

}  // namespace paddle_dp
