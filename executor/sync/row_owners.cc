#include "executor/sync/row_owners.h"

#include <numeric>

#include <paddle_dp/ops.h>

#include "collectives/algorithms/common_room.h"
#include "collectives/core/lengths.h"
#include "runtime/base/range.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// The positions of some rows in one run for each owner, and the owners' own numbers of them. Both are on the CPU.
struct RowsByOwner {
  Tensor positions, own_numbers;
  Lengths lengths;
};

RowsByOwner sort_by_owner(const Tensor& rows, int64_t height, int ranks) {
  const Tensor on_host = rows.to(cpu).contiguous();
  const std::span<const int64_t> numbers = on_host.values<const int64_t>();
  RowsByOwner sorted{Tensor::empty_like(on_host), Tensor::empty_like(on_host), Lengths(ranks)};
  for (const int64_t row : numbers) {
    if (row < 0 || row >= height) fail_outside_table(row, height);
    ++sorted.lengths[row % ranks];
  }
  std::vector<int64_t> next(ranks);
  std::exclusive_scan(sorted.lengths.begin(), sorted.lengths.end(), next.begin(), int64_t{0});
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t place = next[numbers[i] % ranks]++;
    sorted.positions.data<int64_t>()[place] = i;
    sorted.own_numbers.data<int64_t>()[place] = numbers[i] / ranks;
  }
  return sorted;
}

// Collective: gives each owner its entries of `sorted`, which stand in the order of `rows`.
Tensor send_to_owners(const Communicator& world, const RowsByOwner& rows, const Tensor& sorted,
                      const Lengths& received) {
  Tensor own = Tensor::empty(sorted.shape().with(0, total_of(received)), sorted.dtype(), sorted.device());
  all_to_all(world, sorted, own, rows.lengths, received);
  return own;
}

}  // namespace

TensorSlice own_rows(const Communicator& world, int64_t height) {
  return TensorSlice::rows(world.rank(), Range{0, height}.share(world.rank(), world.size()).length, world.size());
}

SelectedRows sum_own_rows(const Communicator& world, const SelectedRows& sparse) {
  if (has_common_room(world)) {
    const Tensor vectors = as_table(sparse.value);
    return sum_own_rows(
        world, FactoredRows{sparse.rows, arange(vectors.size(0)), Tensor::full({vectors.size(0)}, 1, vectors.dtype()),
                            vectors, sparse.height});
  }
  const SelectedRows merged = merge_rows(sparse);
  const RowsByOwner rows = sort_by_owner(merged.rows, sparse.height, world.size());
  const Lengths received = exchange_lengths(world, rows.lengths);
  return merge_rows(SelectedRows{send_to_owners(world, rows, rows.own_numbers, received).to(world.device()),
                                 send_to_owners(world, rows, embedding(merged.value, rows.positions).value(), received),
                                 own_rows(world, sparse.height).count});
}

// The vectors go into the common room, and an owner is only told which of them to add.
SelectedRows sum_own_rows(const Communicator& world, const FactoredRows& factored) {
  if (!has_common_room(world)) return sum_own_rows(world, merge_rows(factored));
  const Tensor& own = factored.vectors;
  const Lengths counts = exchange_lengths(world, Lengths(world.size(), own.size(0)));
  const Tensor vectors = take_room(world, {total_of(counts), own.size(1)}, own.dtype());
  write_to_room(world, own_part(world, vectors, counts), own);

  const RowsByOwner rows = sort_by_owner(factored.rows, factored.height, world.size());
  const Tensor sources = embedding(factored.sources, rows.positions).value();
  launch(Map<fn::Affine>{
      {.offset = static_cast<double>(total_of(std::span(counts).first(world.rank())))}, {sources}, sources});
  const Lengths received = exchange_lengths(world, rows.lengths);  // It also says that every rank has written.
  return merge_rows(FactoredRows{
      send_to_owners(world, rows, rows.own_numbers, received), send_to_owners(world, rows, sources, received),
      send_to_owners(world, rows, embedding(factored.weights, rows.positions).value(), received), vectors,
      own_rows(world, factored.height).count});
}

SelectedRows take_own_rows(const Communicator& world, const Gradient& sum) {
  if (const auto* dense = std::get_if<Tensor>(&sum)) {
    const TensorSlice own = own_rows(world, dense->size(0));
    return {arange(own.count, dense->device()), own.of(dense->contiguous()).contiguous(), own.count};
  }
  const auto& sparse = std::get<SelectedRows>(sum);
  const RowsByOwner all = sort_by_owner(sparse.rows, sparse.height, world.size());
  return merge_rows(SelectedRows{own_part(world, all.own_numbers, all.lengths).to(world.device()),
                                 embedding(sparse.value, own_part(world, all.positions, all.lengths)).value(),
                                 own_rows(world, sparse.height).count});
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
