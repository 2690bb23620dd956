// Each sample group's gradients go into the next free buffer of a stack, where sibling subtrees are added at once. What
// is left on the stack is sent to the rank that has each slice, which adds it up in the rest of the tree. The back end
// only moves those terms, since most promise no order for their own sums.
#include <utility>

#include "collectives/algorithms/gradient_sum.h"
#include "collectives/core/lengths.h"
#include "executor/sync/reducer.h"
#include "executor/sync/sum_tree.h"

namespace paddle_dp {
namespace {

class TreeReducer : public Reducer {
 public:
  TreeReducer(const Communicator& world, int groups, const ReducedBuffer& buffer)
      : world_(world),
        groups_(groups),
        own_(groups_of_rank(groups, world.rank(), world.size())),
        subtrees_(subtrees_of_ranks(groups, world.size())),
        slices_(buffer.slices),
        stack_{world.allocate({buffer.length}, buffer.dtype)},
        sums_(groups) {}

  Tensor input() override {
    const size_t depth = groups_done_ < own_.length ? sums_.terms().size() : 0;
    if (depth == stack_.size()) stack_.push_back(Tensor::zeros(stack_[0].shape(), stack_[0].dtype(), world_.device()));
    return stack_[depth];
  }

  void end_group() override {
    sums_.push({own_.first + groups_done_, 1}, input(), add_in_place);
    ++groups_done_;
  }

  void start(bool in_background) override {
    if (back_end_follows_tree()) return works_.push_back(start_gradient_sum(world_, stack_[0], slices_, in_background));
    const Lengths cut = scattered_slices();
    const Lengths nothing(world_.size());
    const size_t rounds = std::ranges::max(subtrees_, {}, &std::vector<Range>::size).size();
    for (size_t round = 0; round < rounds; ++round) {
      const Lengths received = lengths_received(round);
      if (round == received_.size())
        received_.push_back(Tensor::empty({total_of(received)}, stack_[0].dtype(), world_.device()));
      const bool sends = round < sums_.terms().size();
      const Tensor sent = sends ? stack_[round] : stack_[0].slice(0, 0, 0);
      if (in_background) {
        works_.push_back(start_all_to_all(world_, sent, received_[round], sends ? cut : nothing, received));
      } else {
        all_to_all(world_, sent, received_[round], sends ? cut : nothing, received);
      }
    }
  }

  Tensor finish() override {
    wait();
    if (back_end_follows_tree()) return stack_[0];
    TreeSum<Tensor> total(groups_);
    for (int rank = 0; rank < world_.size(); ++rank) {
      for (size_t round = 0; round < subtrees_[rank].size(); ++round) {
        const Lengths received = lengths_received(round);
        const int64_t first = total_of(std::span(received).first(rank));
        total.push(subtrees_[rank][round], received_[round].slice(0, first, received[rank]), add_in_place);
      }
    }
    if (slices_.empty()) {
      all_gather(world_, total.terms()[0], stack_[0]);
    } else {
      own_part(world_, stack_[0], slices_).copy_from(total.terms()[0]);
    }
    return stack_[0];
  }

  void reset() override {
    sums_ = TreeSum<Tensor>(groups_);
    groups_done_ = 0;
    wait();
  }

 private:
  // Two terms have only one order. Shared memory adds the ranks in this same tree, but rounds 16-bit sums only once.
  bool back_end_follows_tree() const {
    if (!std::ranges::all_of(subtrees_, [](const std::vector<Range>& own) { return own.size() == 1; })) return false;
    return world_.size() <= 2 ||
           (groups_ % world_.size() == 0 && world_.backend() == "shm" && !is_half(stack_[0].dtype()));
  }

  Lengths scattered_slices() const {
    return slices_.empty() ? even_lengths(stack_[0].numel(), world_.size()) : slices_;
  }

  // In each round, every rank that has one more subtree sends it.
  Lengths lengths_received(size_t round) const {
    const int64_t own = scattered_slices()[world_.rank()];
    Lengths lengths;
    for (const std::vector<Range>& of_rank : subtrees_) lengths.push_back(round < of_rank.size() ? own : 0);
    return lengths;
  }

  void wait() {
    for (const Work& work : std::exchange(works_, {})) work.wait();
  }

  Communicator world_;
  int groups_;
  Range own_;
  std::vector<std::vector<Range>> subtrees_;  // Of each rank.
  Lengths slices_;
  std::vector<Tensor> stack_, received_;
  TreeSum<Tensor> sums_;  // Its terms are the bottom of `stack_`.
  int64_t groups_done_ = 0;
  std::vector<Work> works_;
};

}  // namespace

std::unique_ptr<Reducer> make_tree_reducer(const Communicator& world, int groups, const ReducedBuffer& buffer) {
  return std::make_unique<TreeReducer>(world, groups, buffer);
}

}  // namespace paddle_dp
