// The collectives of SelectedRows. They are made of primitives and dense collectives, and so run on any device.
//
// A rank first adds its own repeats in the order given. The ranks' rows are then added in the tree of
// `reduce_in_order`, so the result does not depend on the algorithm.
#include "collectives/algorithms/common_room.h"
#include "collectives/algorithms/sparse_choice.h"
#include "collectives/algorithms/sparse_pieces.h"
#include "collectives/core/group.h"
#include "collectives/core/lengths.h"
#include "runtime/base/check.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

Tensor indices_like(const Tensor& model, int64_t length) { return Tensor::empty({length}, int64, model.device()); }

Tensor rows_like(const Tensor& table, int64_t length) {
  return Tensor::empty(table.shape().with(0, length), table.dtype(), table.device());
}

// Rows that have been grouped but not yet added, so that the sums can go straight to where they are sent from.
struct Unmerged {
  RowGroups groups;
  Tensor table;
  int64_t height = 0;

  void sum_into(const Tensor& output) const { launch(SumRows{table, groups.order, groups.offsets, {}, output}); }
  SelectedRows merged() const {
    const Tensor sums = rows_like(table, groups.distinct.numel());
    sum_into(sums);
    return {groups.distinct, sums, height};
  }
};

SelectedRows room_for(const Unmerged& like, int64_t length) {
  return {indices_like(like.table, length), rows_like(like.table, length), like.height};
}

SelectedRows slice_of(const SelectedRows& sparse, int64_t start, int64_t length) {
  return {sparse.rows.slice(0, start, length), sparse.value.slice(0, start, length), sparse.height};
}

Unmerged group_unmerged(const SelectedRows& sparse) {
  return {group_equal_rows(sparse.rows, sparse.height), sparse.value, sparse.height};
}

void merge_into(const Unmerged& unmerged, const SelectedRows& room) {
  room.rows.copy_from(unmerged.groups.distinct);
  unmerged.sum_into(room.value);
}

// `runs` holds one merged run for each rank, of the given `lengths`. Neighbours are merged level by level, and the last
// three at once, since the tree adds those from left to right.
Unmerged merge_up_the_tree(SelectedRows runs, Lengths lengths) {
  while (lengths.size() > 3) {
    const SelectedRows next{Tensor::empty_like(runs.rows), Tensor::empty_like(runs.value), runs.height};
    Lengths next_lengths;
    int64_t read = 0;
    int64_t written = 0;
    for (size_t run = 0; run < lengths.size(); run += 2) {
      const int64_t length = lengths[run] + (run + 1 < lengths.size() ? lengths[run + 1] : 0);
      const Unmerged pair = group_unmerged(slice_of(runs, read, length));
      next_lengths.push_back(pair.groups.distinct.numel());
      merge_into(pair, slice_of(next, written, next_lengths.back()));
      read += length;
      written += next_lengths.back();
    }
    runs = slice_of(next, 0, written);
    lengths = std::move(next_lengths);
  }
  return group_unmerged(runs);
}

// Every rank's merged rows, one run after another.
SelectedRows gather_runs(const Communicator& world, const Unmerged& own, const Lengths& counts) {
  SelectedRows runs = room_for(own, total_of(counts));
  const SelectedRows own_run{own_part(world, runs.rows, counts), own_part(world, runs.value, counts), own.height};
  merge_into(own, own_run);
  all_gather(world, own_run.rows, runs.rows, counts);
  all_gather(world, own_run.value, runs.value, counts);
  return runs;
}

// How many of `rows` each rank owns. The ranges are the quantiles of the rank with the most rows, which evens out the
// work also where low row numbers are far more common.
Lengths lengths_by_owner(const Communicator& world, const Tensor& rows, const Lengths& counts) {
  const Tensor on_host = rows.to(cpu);
  const std::span<const int64_t> sorted = on_host.values<const int64_t>();
  const auto fullest = static_cast<int>(std::max_element(counts.begin(), counts.end()) - counts.begin());
  std::vector<int64_t> first_rows(world.size());
  for (int owner = 1; owner < world.size() && world.rank() == fullest; ++owner) {
    first_rows[owner] = sorted[sorted.size() * owner / world.size()];
  }
  broadcast(world, Tensor::wrap(std::span(first_rows)), fullest);
  Lengths lengths(world.size());
  auto end = sorted.end();
  for (int owner = world.size() - 1; owner >= 0; --owner) {
    const auto begin = std::lower_bound(sorted.begin(), end, first_rows[owner]);
    lengths[owner] = end - begin;
    end = begin;
  }
  return lengths;
}

SelectedRows sum_by_owners(const Communicator& world, const Unmerged& own, const Lengths& counts) {
  const SelectedRows merged = own.merged();
  const Lengths sent = lengths_by_owner(world, merged.rows, counts);
  const Lengths received = exchange_lengths(world, sent);
  const SelectedRows runs = room_for(own, total_of(received));
  all_to_all(world, merged.rows, runs.rows, sent, received);
  all_to_all(world, merged.value, runs.value, sent, received);
  const Unmerged owned = merge_up_the_tree(runs, received);
  const Fingerprint id{.count = 1, .kind = CallKind::all_gather, .dtype = int64};
  return gather_runs(world, owned, all_gather_values(world, id, owned.groups.distinct.numel()));
}

// Gives `own` an empty group for each row that only other ranks have touched.
void widen_to_all_touched(const Communicator& world, Unmerged& own, const Lengths& counts) {
  const Tensor rows = indices_like(own.table, total_of(counts));
  all_gather(world, own.groups.distinct, rows, counts);
  const RowGroups touched = group_equal_rows(rows, own.height);
  const Tensor sorted_places = indices_like(rows, rows.numel());
  launch(GroupOfPosition{touched.offsets, sorted_places});
  const Tensor& places = rows;  // Of each gathered row among the touched ones.
  launch(ScatterRows{as_table(sorted_places), touched.order, as_table(places)});

  const int64_t count = counts[world.rank()];
  const Tensor places_after = Tensor::zeros({count + 1}, int64, rows.device());
  launch(Map<fn::Affine>{{.offset = 1}, {own_part(world, places, counts)}, places_after.slice(0, 1, count)});
  const Tensor groups_before = indices_like(rows, touched.offsets.numel());
  launch(GroupOfPosition{places_after, groups_before});
  const Tensor offsets = indices_like(rows, groups_before.numel());
  launch(GatherRows{as_table(own.groups.offsets), groups_before, as_table(offsets)});
  own.groups = {.order = own.groups.order, .distinct = touched.distinct, .offsets = offsets};
}

SelectedRows sum_densely(const Communicator& world, Unmerged own, const Lengths& counts) {
  if (*std::min_element(counts.begin(), counts.end()) < own.height) widen_to_all_touched(world, own, counts);
  SelectedRows sums = own.merged();
  all_reduce(world, sums.value);
  return sums;
}

// Groups this rank's rows, with 16-bit values widened. The peers are told of a failure, so that they do not wait.
Unmerged prepare(const Communicator& world, const SelectedRows& sparse, bool uses_rows) try {
  require_well_formed(sparse);
  const SelectedRows used = uses_rows ? sparse : slice_of(sparse, 0, 0);
  const Tensor table = as_table(used.value);
  return group_unmerged({used.rows, is_half(table.dtype()) ? table.to(float32) : table, used.height});
} catch (const Error& error) {
  if (world.size() > 1) world.abort(error.what());
  throw;
}

// Each rank's number of distinct rows, once the ranks are known to mean the same table.
Lengths exchange_counts(const Communicator& world, Fingerprint id, const SelectedRows& sparse, const Unmerged& own) {
  struct Table {
    int64_t count;
    int64_t height;
  };
  id.count = own.table.size(1);
  id.count_is_of_a_row = true;
  id.dtype = sparse.value.dtype();
  const std::vector<Table> tables = all_gather_values(world, id, Table{own.groups.distinct.numel(), own.height});
  Lengths counts;
  for (int rank = 0; rank < world.size(); ++rank) {
    counts.push_back(tables[rank].count);
    if (tables[rank].height == tables[0].height) continue;
    const Topology& topology = world.group().topology();
    world.group().monitor().raise(
        {rank, fmt::format("the ranks disagree: {} has a table of height {}, but {} one of height {}",
                           topology.describe(0), tables[0].height, topology.describe(rank), tables[rank].height)});
  }
  return counts;
}

SelectedRows in_the_form_of(const SelectedRows& model, const SelectedRows& sums) {
  return {sums.rows, sums.value.to(model.value.dtype()).reshape(model.value.shape().with(0, sums.rows.numel())),
          model.height};
}

}  // namespace

SelectedRows all_reduce(const Communicator& world, const SelectedRows& sparse, ReduceOp op) {
  require(op == ReduceOp::sum || op == ReduceOp::mean, "all_reduce: SelectedRows take a sum or a mean");
  const Unmerged own = prepare(world, sparse, true);
  const Lengths counts = exchange_counts(world, {.kind = CallKind::sparse_all_reduce, .op = op}, sparse, own);
  if (world.size() == 1) return in_the_form_of(sparse, own.merged());

  const SparseAlgorithm algorithm =
      choose_sparse_algorithm(counts, own.height, own.table.size(1) * size_of(own.table.dtype()),
                              own.table.device().is_cpu() && has_common_room(world));
  SelectedRows sums;
  if (algorithm == SparseAlgorithm::gather) sums = merge_up_the_tree(gather_runs(world, own, counts), counts).merged();
  if (algorithm == SparseAlgorithm::owners) sums = sum_by_owners(world, own, counts);
  if (algorithm == SparseAlgorithm::dense) sums = sum_densely(world, own, counts);
  if (algorithm == SparseAlgorithm::pieces) sums = sum_piece_by_piece(world, own.groups, own.table, counts, own.height);
  if (op == ReduceOp::mean) {
    const Tensor ranks = Tensor::full({}, world.size(), sums.value.dtype(), sums.value.device());
    launch(Map<fn::Divide>{{}, {sums.value, ranks.broadcast_to(sums.value.shape())}, sums.value});
  }
  return in_the_form_of(sparse, sums);
}

SelectedRows broadcast(const Communicator& world, const SelectedRows& sparse, int root) {
  require_root("broadcast", root, world.size());
  const Unmerged own = prepare(world, sparse, world.rank() == root);
  const Lengths counts = exchange_counts(world, {.root = root, .kind = CallKind::sparse_broadcast}, sparse, own);
  SelectedRows result = in_the_form_of(sparse, world.rank() == root ? own.merged() : room_for(own, counts[root]));
  broadcast(world, result.rows, root);
  broadcast(world, result.value, root);
  return result;
}

}  // namespace paddle_dp
