#pragma once

#include <bit>
#include <vector>

#include "executor/data/sample_groups.h"
#include "runtime/kernels/map.h"

// The one summation tree of a reproducible step. It pairs neighbouring sample groups, then neighbouring pairs, and so
// on, and carries an odd one up: ((0 + 1) + (2 + 3)) + 4. A rank adds up the subtrees that lie within its own groups,
// and the sums of those then meet in the rest of the tree. With 8 groups on 3 ranks, the ranks hold (0 + 1) and 2;
// 3 and (4 + 5); and (6 + 7).
namespace paddle_dp {

/// Whether two subtrees are added next, among `groups` sample groups.
inline bool are_siblings(Range left, Range right, int64_t groups) {
  return left.first % (2 * left.length) == 0 && right.first == left.first + left.length &&
         right.length == std::min(left.length, groups - right.first);
}

inline void add_in_place(const Tensor& sum, const Tensor& term) {
  if (sum.numel() > 0) launch(Map<fn::Add>{{}, {sum, term}, sum});
}

/// Adds up consecutive subtrees as far as the tree allows.
template <class Term>
class TreeSum {
 public:
  explicit TreeSum(int groups) : groups_(groups) {}

  /// Takes the sum of the subtree over `groups`, which follow those given before. `add(left, right)` adds the right
  /// term to the left one.
  template <class Add>
  void push(Range groups, Term term, const Add& add) {
    while (!subtrees_.empty() && are_siblings(subtrees_.back(), groups, groups_)) {
      add(terms_.back(), term);
      term = std::move(terms_.back());
      groups = {subtrees_.back().first, subtrees_.back().length + groups.length};
      terms_.pop_back();
      subtrees_.pop_back();
    }
    terms_.push_back(std::move(term));
    subtrees_.push_back(groups);
  }

  /// The sums that wait for their siblings, from left to right, and their groups. Of all groups, one sum is left.
  const std::vector<Term>& terms() const { return terms_; }
  const std::vector<Range>& subtrees() const { return subtrees_; }

 private:
  int64_t groups_;
  std::vector<Term> terms_;
  std::vector<Range> subtrees_;
};

/// For each rank, the subtrees that it can add up alone.
inline std::vector<std::vector<Range>> subtrees_of_ranks(int groups, int ranks) {
  std::vector<std::vector<Range>> of_ranks;
  for (int rank = 0; rank < ranks; ++rank) {
    const Range own = groups_of_rank(groups, rank, ranks);
    TreeSum<int> tree(groups);
    for (int64_t group = own.first; group < own.first + own.length; ++group) tree.push({group, 1}, 0, [](int, int) {});
    of_ranks.push_back(tree.subtrees());
  }
  return of_ranks;
}

}  // namespace paddle_dp
