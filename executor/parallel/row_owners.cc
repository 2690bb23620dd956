#include "executor/parallel/row_owners.h"

#include <numeric>

#include <paddle_dp/ops.h>

#include "executor/data/share.h"
#include "runtime/core/row_groups.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// Merged rows under their own numbers, in one run for each owner.
struct RowsByOwner {
  Tensor rows, value;
  Lengths lengths;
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
  const SelectedRows merged = merge_rows({keys.to(sparse.value.device()), sparse.value, sparse.height});

  const Tensor rows = merged.rows.to(cpu);
  Lengths lengths(ranks);
  int owner = 0;
  for (int64_t& key : rows.values<int64_t>()) {
    while (owner + 1 < ranks && key >= first_keys[owner + 1]) ++owner;
    key -= first_keys[owner];
    ++lengths[owner];
  }
  return {rows.to(sparse.value.device()), merged.value, lengths};
}

// Room for as many rows as `lengths` add up to, each like those of `model`.
Tensor room_for_runs(const Tensor& model, const Lengths& lengths) {
  const int64_t total = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  return Tensor::empty(model.shape().with(0, total), model.dtype(), model.device());
}

}  // namespace

Share own_rows(const Communicator& world, int64_t height) {
  return {world.rank(), Range{0, height}.share(world.rank(), world.size()).length, world.size()};
}

SelectedRows sum_own_rows(const Communicator& world, const SelectedRows& sparse) {
  const RowsByOwner sent = sort_by_owner(sparse, world.size());
  const Lengths lengths = exchange_lengths(world, sent.lengths);
  const SelectedRows received{room_for_runs(sent.rows, lengths), room_for_runs(sent.value, lengths),
                              own_rows(world, sparse.height).count};
  all_to_all(world, sent.rows, received.rows, sent.lengths, lengths);
  all_to_all(world, sent.value, received.value, sent.lengths, lengths);
  return merge_rows(received);
}

SelectedRows take_own_rows(const Communicator& world, const Gradient& sum) {
  if (const auto* dense = std::get_if<Tensor>(&sum)) {
    const Share own = own_rows(world, dense->size(0));
    return {arange(own.count, dense->device()), own.of(dense->contiguous()).contiguous(), own.count};
  }
  const auto& sparse = std::get<SelectedRows>(sum);
  const RowsByOwner all = sort_by_owner(sparse, world.size());
  return {own_part(world, all.rows, all.lengths), own_part(world, all.value, all.lengths),
          own_rows(world, sparse.height).count};
}

void publish_own_rows(const Communicator& world, const Tensor& table, const Tensor& changed) {
  const Tensor weights = as_table(table);
  const Lengths lengths = exchange_lengths(world, Lengths(world.size(), changed.numel()));
  const Tensor rows = room_for_runs(changed, lengths);
  const Tensor values = room_for_runs(weights, lengths);
  const GatherRows own{weights, own_part(world, rows, lengths), own_part(world, values, lengths)};
  launch(Map<fn::Affine>{{static_cast<double>(world.size()), static_cast<double>(world.rank())}, {changed}, own.rows});
  launch(own);
  all_gather(world, own.rows, rows, lengths);
  all_gather(world, own.output, values, lengths);

  const auto store = [&](int64_t first, int64_t last) {
    launch(ScatterRows{values.slice(0, first, last - first), rows.slice(0, first, last - first), weights});
  };
  const int64_t own_start = std::accumulate(lengths.begin(), lengths.begin() + world.rank(), int64_t{0});
  store(0, own_start);
  store(own_start + changed.numel(), rows.numel());
}

}  // namespace paddle_dp
