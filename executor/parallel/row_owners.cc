#include "executor/parallel/row_owners.h"

#include <numeric>

#include <paddle_dp/ops.h>

#include "collectives/algorithms/common_room.h"
#include "executor/data/share.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// Groups of equal rows, in one run for each owner. `groups.distinct` holds the owners' own numbers.
struct RowsByOwner {
  RowGroups groups;
  Tensor table;
  Lengths lengths;

  Tensor merged_into(const Tensor& room, bool uncached = false) const {
    launch(SumRows{table, groups.order, groups.offsets, {}, room, uncached});
    return room;
  }
  Tensor merged() const {
    return merged_into(Tensor::empty({groups.distinct.numel(), table.size(1)}, table.dtype(), table.device()));
  }
};

RowsByOwner sort_by_owner(const SelectedRows& sparse, int ranks) {
  // A row's key is its place if the owners' rows stood one run after another.
  std::vector<int64_t> first_keys(ranks);
  for (int owner = 0; owner < ranks; ++owner) first_keys[owner] = Range{0, sparse.height}.share(owner, ranks).first;
  const Tensor keys = sparse.rows.to(cpu).clone();
  for (int64_t& row : keys.values<int64_t>()) {
    if (row < 0 || row >= sparse.height) fail_outside_table(row, sparse.height);
    row = first_keys[row % ranks] + row / ranks;
  }
  RowGroups groups = group_equal_rows(keys.to(sparse.value.device()), sparse.height);

  const Tensor rows = groups.distinct.to(cpu);
  Lengths lengths(ranks);
  int owner = 0;
  for (int64_t& key : rows.values<int64_t>()) {
    while (owner + 1 < ranks && key >= first_keys[owner + 1]) ++owner;
    key -= first_keys[owner];
    ++lengths[owner];
  }
  groups.distinct = rows.to(sparse.value.device());
  return {groups, as_table(sparse.value), lengths};
}

int64_t total_of(std::span<const int64_t> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
}

// Gives the owners their terms. Returns a table that holds this rank's, and in `places` which of its rows they are.
Tensor send_to_owners(const Communicator& world, const RowsByOwner& sent, const Lengths& received,
                      const Tensor& places) {
  const Tensor& model = sent.table;
  if (!has_common_room(world)) {
    Tensor terms = Tensor::empty({places.numel(), model.size(1)}, model.dtype(), model.device());
    all_to_all(world, sent.merged(), terms, sent.lengths, received);
    places.copy_from(arange(places.numel(), model.device()));
    return terms;
  }
  const int64_t count = sent.groups.distinct.numel();
  const Lengths counts = exchange_lengths(world, Lengths(world.size(), count));
  Tensor terms = take_room(world, {total_of(counts), model.size(1)}, model.dtype());
  sent.merged_into(own_part(world, terms, counts), true);
  const Tensor own_places = Tensor::empty({count}, int64);
  std::iota(own_places.data<int64_t>(), own_places.data<int64_t>() + count,
            total_of(std::span(counts).first(world.rank())));
  all_to_all(world, own_places, places, sent.lengths, received);  // It also says that every rank has written.
  return terms;
}

}  // namespace

Share own_rows(const Communicator& world, int64_t height) {
  return {world.rank(), Range{0, height}.share(world.rank(), world.size()).length, world.size()};
}

SelectedRows sum_own_rows(const Communicator& world, const SelectedRows& sparse) {
  const RowsByOwner sent = sort_by_owner(sparse, world.size());
  const Lengths lengths = exchange_lengths(world, sent.lengths);
  const Tensor rows = Tensor::empty({total_of(lengths)}, int64, world.device());
  all_to_all(world, sent.groups.distinct, rows, sent.lengths, lengths);
  const int64_t height = own_rows(world, sparse.height).count;
  RowGroups groups = group_equal_rows(rows, height);
  const Tensor& places = rows;
  const Tensor terms = send_to_owners(world, sent, lengths, places);
  groups.order = embedding(places, groups.order).value();
  return {groups.distinct, RowsByOwner{groups, terms}.merged(), height};
}

SelectedRows take_own_rows(const Communicator& world, const Gradient& sum) {
  if (const auto* dense = std::get_if<Tensor>(&sum)) {
    const Share own = own_rows(world, dense->size(0));
    return {arange(own.count, dense->device()), own.of(dense->contiguous()).contiguous(), own.count};
  }
  const auto& sparse = std::get<SelectedRows>(sum);
  const RowsByOwner all = sort_by_owner(sparse, world.size());
  return {own_part(world, all.groups.distinct, all.lengths), own_part(world, all.merged(), all.lengths),
          own_rows(world, sparse.height).count};
}

void publish_own_rows(const Communicator& world, const Tensor& table, const Tensor& changed) {
  const Tensor weights = as_table(table);
  const Lengths lengths = exchange_lengths(world, Lengths(world.size(), changed.numel()));
  const Tensor rows = Tensor::empty({total_of(lengths)}, int64, world.device());
  const Tensor values = take_room(world, {rows.numel(), weights.size(1)}, weights.dtype());
  const Tensor own = own_part(world, rows, lengths);
  launch(Map<fn::Affine>{{static_cast<double>(world.size()), static_cast<double>(world.rank())}, {changed}, own});
  // Sums of one row each, because those can be written past the cache.
  launch(SumRows{weights,
                 own,
                 arange(own.numel() + 1, world.device()),
                 {},
                 own_part(world, values, lengths),
                 has_common_room(world)});
  all_gather(world, own, rows, lengths);
  share_room(world, values, lengths);

  const auto store = [&](int64_t first, int64_t last) {
    launch(ScatterRows{values.slice(0, first, last - first), rows.slice(0, first, last - first), weights});
  };
  const int64_t own_start = total_of(std::span(lengths).first(world.rank()));
  store(0, own_start);
  store(own_start + changed.numel(), rows.numel());
}

}  // namespace paddle_dp
