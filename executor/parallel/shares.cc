#include "executor/parallel/shares.h"

#include "collectives/algorithms/common_room.h"
#include "collectives/core/lengths.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// What a rank holds of one tensor, and whether it wants all of it.
struct Holding {
  Share share;
  int64_t wants_whole = 0;
};

// One rank's holdings, for each tensor, after another's.
std::vector<Holding> exchange_holdings(const Communicator& world, std::span<const SpreadTensor> tensors) {
  std::vector<Holding> all(world.size() * tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i)
    all[world.rank() * tensors.size() + i] = {tensors[i].share, tensors[i].whole ? 1 : 0};
  const Tensor bytes = Tensor::wrap(all.data(), {std::ssize(all), sizeof(Holding)}, uint8);
  all_gather(world, own_part(world, bytes), bytes);
  for (size_t i = 0; i < tensors.size(); ++i) {
    int64_t total = 0;
    for (size_t at = i; at < all.size(); at += tensors.size()) total += all[at].share.count;
    require(total == (tensors[i].share.row_step == 0 ? tensors[i].shape.numel() : tensors[i].shape[0]),
            "this optimizer's state is spread over other ranks than these; carry it over in a checkpoint");
  }
  return all;
}

// Some entries of one rank's share of a tensor.
struct Parcel {
  const SpreadTensor* tensor;
  Share share;
  int64_t first, count;
  bool travels;  // Whether another rank wants it.

  Shape shape() const { return tensor->own.shape().with(0, count); }
  // Rounded up, so that the next one is aligned.
  int64_t bytes() const { return (shape().numel() * size_of(tensor->own.dtype()) + 63) / 64 * 64; }
  Tensor source() const { return tensor->own.slice(0, first, count); }
  void deliver(const Tensor& contents) const {
    if (tensor->whole) share.of(tensor->whole).slice(0, first, count).copy_from(contents);
  }
};

// What one rank sends in each round.
std::vector<std::vector<Parcel>> plan_rounds(std::span<const SpreadTensor> tensors, std::span<const Holding> holdings,
                                             std::span<const int64_t> ranks_that_want, int64_t round_bytes) {
  std::vector<std::vector<Parcel>> rounds(1);
  int64_t bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [share, wants_whole] = holdings[i];
    const int64_t entry_bytes = tensors[i].own.shape().with(0, 1).numel() * size_of(tensors[i].own.dtype());
    for (int64_t first = 0; first < share.count;) {
      if (bytes >= round_bytes) rounds.emplace_back(), bytes = 0;
      const int64_t count =
          std::min((round_bytes - bytes) / std::max<int64_t>(entry_bytes, 1) + 1, share.count - first);
      bytes += rounds.back()
                   .emplace_back(Parcel{&tensors[i], share, first, count, ranks_that_want[i] > wants_whole})
                   .bytes();
      first += count;
    }
  }
  return rounds;
}

// `parcels` has those of each rank.
void run_round(const Communicator& world, const std::vector<std::span<const Parcel>>& parcels) {
  Lengths lengths(world.size());
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Parcel& parcel : parcels[rank]) lengths[rank] += parcel.travels ? parcel.bytes() : 0;
  }
  const Tensor room = take_room(world, {total_of(lengths)}, uint8);
  std::byte* next = nullptr;
  const auto next_place = [&](const Parcel& parcel) {
    return Tensor::wrap(std::exchange(next, next + parcel.bytes()), parcel.shape(), parcel.tensor->own.dtype(),
                        room.device(), std::make_shared<Tensor>(room));
  };
  next = own_part(world, room, lengths).data<std::byte>();
  for (const Parcel& parcel : parcels[world.rank()]) {
    if (parcel.travels) write_to_room(world, next_place(parcel), parcel.source());
    parcel.deliver(parcel.source());
  }
  share_room(world, room, lengths);
  next = room.data<std::byte>();
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Parcel& parcel : parcels[rank]) {
      if (!parcel.travels) continue;
      const Tensor contents = next_place(parcel);
      if (rank != world.rank()) parcel.deliver(contents);
    }
  }
}

}  // namespace

// All ranks send at once, so one that gathers waits for nothing but its own copying.
void gather_shares(const Communicator& world, std::span<const SpreadTensor> tensors) {
  if (tensors.empty()) return;
  const std::vector<Holding> holdings = exchange_holdings(world, tensors);
  std::vector<int64_t> ranks_that_want(tensors.size());
  for (size_t at = 0; at < holdings.size(); ++at) ranks_that_want[at % tensors.size()] += holdings[at].wants_whole;
  const int64_t round_bytes = std::max((4 << 20) / world.size(), 64 << 10);
  std::vector<std::vector<std::vector<Parcel>>> plans;
  size_t rounds = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    plans.push_back(
        plan_rounds(tensors, std::span(holdings).subspan(rank * tensors.size()), ranks_that_want, round_bytes));
    rounds = std::max(rounds, plans.back().size());
  }
  for (size_t round = 0; round < rounds; ++round) {
    std::vector<std::span<const Parcel>> parcels(world.size());
    for (int rank = 0; rank < world.size(); ++rank) {
      if (round < plans[rank].size()) parcels[rank] = plans[rank][round];
    }
    run_round(world, parcels);
  }
}

void move_to_share(const Communicator& world, const Variable& parameter, OptimizerSlot& slot,
                   std::optional<Share> share) {
  for (Tensor& state : slot.state) {
    if (slot.share) {
      const SpreadTensor spread{parameter.shape(), *slot.share, state, Tensor::empty_like(parameter.value())};
      gather_shares(world, {&spread, 1});
      state = spread.whole;
    }
    if (share) state = share->of(state).clone();
  }
  slot.share = share;
}

}  // namespace paddle_dp
