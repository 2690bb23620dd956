#include "collectives/algorithms/sparse_pieces.h"

#include "collectives/algorithms/common_room.h"
#include "collectives/algorithms/sparse_choice.h"
#include "collectives/core/lengths.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// How the ranks' merged rows make up the result. Term `i` is a row of the room, and result row `g` the sum of the terms
// from `offsets[g]` up to `offsets[g + 1]`. Both start again from 0 in each piece.
struct Piece {
  Tensor terms, offsets;
  int64_t own_groups = 0;
};

// Merges the ranks' ascending row numbers, without a branch that they decide.
template <int Ranks>
class RunMerger {
 public:
  // Each of the `runs` ends with a number above all rows.
  RunMerger(const Tensor& runs, const Lengths& lengths) {
    next_[0] = runs.data<int64_t>();
    for (int rank = 1; rank < Ranks; ++rank) next_[rank] = next_[rank - 1] + lengths[rank - 1];
  }

  // Up to `most` more rows go to `rows`. Rank `r` puts its terms from row `r * most` of the room on.
  Piece take(int64_t most, int own_rank, int64_t* rows) {
    const Tensor terms_room = Tensor::empty({Ranks * most + 1}, int64);
    const Tensor offsets_room = Tensor::empty({most + 1}, int64);
    auto* terms = terms_room.data<int64_t>();
    auto* offsets = offsets_room.data<int64_t>();
    const std::array first = next_;
    std::array next = next_;
    int64_t count = 0;
    int64_t group = 0;
    for (offsets[0] = 0; group < most; offsets[++group] = count) {
      int64_t row = *next[0];
      for (int rank = 1; rank < Ranks; ++rank) row = std::min(row, *next[rank]);
      if (row == INT64_MAX) break;
      rows[group] = row;
#pragma GCC unroll 3
      for (int rank = 0; rank < Ranks; ++rank) {
        const auto has_it = static_cast<int64_t>(*next[rank] == row);
        terms[count] = rank * most + (next[rank] - first[rank]);
        count += has_it;
        next[rank] += has_it;
      }
    }
    next_ = next;
    return {terms_room.slice(0, 0, count), offsets_room.slice(0, 0, group + 1), next_[own_rank] - first[own_rank]};
  }

 private:
  std::array<const int64_t*, Ranks> next_{};
};

void merge_groups(const RowGroups& groups, const Tensor& table, int64_t first, const Tensor& output) {
  const std::span starts = groups.offsets.values<const int64_t>().subspan(first, output.size(0) + 1);
  const Tensor offsets = Tensor::empty({std::ssize(starts)}, int64);
  std::ranges::transform(starts, offsets.data<int64_t>(), [&](int64_t start) { return start - starts[0]; });
  launch(SumRows{table, groups.order.slice(0, starts[0], starts.back() - starts[0]), offsets, {}, output, true});
}

template <int Ranks>
SelectedRows sum_of_ranks(const Communicator& world, const RowGroups& groups, const Tensor& table, Lengths lengths,
                          int64_t height) {
  const int64_t total = total_of(lengths);
  for (int64_t& length : lengths) ++length;
  const Tensor runs = Tensor::empty({total + Ranks}, int64);
  const Tensor own_run = own_part(world, runs, lengths);
  *std::ranges::copy(groups.distinct.values<const int64_t>(), own_run.data<int64_t>()).out = INT64_MAX;
  all_gather(world, own_run, runs, lengths);

  const int64_t most = rows_in_a_piece(table.size(1) * size_of(table.dtype()));
  // A rank fills one half while its peers may still read the other.
  const Tensor room = take_room(world, {2 * Ranks * most, table.size(1)}, table.dtype());
  const Tensor rows = Tensor::empty({std::min(total, height)}, int64);
  const Tensor sums = Tensor::empty({rows.numel(), table.size(1)}, table.dtype());
  const bool is_long = rows.numel() > 4 * most;
  RunMerger<Ranks> merger(runs, lengths);
  int64_t done = 0;
  for (int64_t turn = 0, own_done = 0;; turn = 1 - turn) {
    const Piece piece = merger.take(most, world.rank(), rows.data<int64_t>() + done);
    const int64_t count = piece.offsets.numel() - 1;
    if (count == 0) break;
    const Tensor half = room.slice(0, turn * Ranks * most, Ranks * most);
    merge_groups(groups, table, own_done, half.slice(0, world.rank() * most, piece.own_groups));
    barrier(world);
    launch(SumRows{half, piece.terms, piece.offsets, {}, sums.slice(0, done, count), is_long});
    done += count;
    own_done += piece.own_groups;
  }
  return {rows.slice(0, 0, done), sums.slice(0, 0, done), height};
}

}  // namespace

SelectedRows sum_piece_by_piece(const Communicator& world, const RowGroups& groups, const Tensor& table,
                                const Lengths& counts, int64_t height) {
  return (world.size() == 2 ? sum_of_ranks<2> : sum_of_ranks<3>)(world, groups, table, counts, height);
}

}  // namespace paddle_dp
