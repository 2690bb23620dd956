#include "executor/shards/flat_weights.h"

#include "collectives/algorithms/common_room.h"
#include "collectives/core/group_facts.h"
#include "collectives/core/lengths.h"
#include "executor/sync/alignment.h"

namespace paddle_dp {
namespace {

Range range_of_part(const Lengths& lengths, int index) {
  return {total_of(std::span(lengths).first(index)), lengths[index]};
}

}  // namespace

ShardGroups ShardGroups::of(const Communicator& world, bool has_copy_on_each_host) {
  if (!has_copy_on_each_host) {
    const Communicator all = world.split(0);
    return {all, all, Communicator::alone({.device = world.device()})};
  }
  const Topology& topology = topology_of(world);
  const Communicator all = world.split(0, topology.local_rank * topology.host_count() + topology.host());
  const Communicator holders = world.split(topology.host());
  return {all, holders, world.split(topology.local_rank, topology.host())};
}

FlatWeights::FlatWeights(ShardGroups groups, std::vector<Member> members, DType dtype)
    : groups_(std::move(groups)),
      members_(std::move(members)),
      slices_(groups_.all.size()),
      held_lengths_(groups_.holders.size()) {
  int64_t length = 0;
  for (Member& member : members_) {
    member.start = std::exchange(length, length + aligned_length(member.shape.numel()));
    if (member.owner) slices_[*member.owner] += length - member.start;
  }
  if (!members_[0].owner) slices_ = equal_aligned_slices(length, groups_.all.size());
  for (size_t i = 0; i < slices_.size(); ++i) held_lengths_[i / groups_.twins.size()] += slices_[i];
  own_range_ = range_of_part(slices_, groups_.all.rank());
  held_range_ = range_of_part(held_lengths_, groups_.holders.rank());

  if (has_common_room(groups_.holders)) readable_ = allocate_in_common(groups_.holders, {total_of(slices_)}, dtype);
  held_ = readable_ ? own_part(groups_.holders, readable_, held_lengths_)
                    : Tensor::zeros({held_range_.length}, dtype, groups_.all.device());
  if (groups_.holders.size() == 1) readable_ = held_;
}

// Counted from the member's start.
Range FlatWeights::overlap(Range range, size_t index) const {
  const Member& member = members_[index];
  const auto within = [&](int64_t at) { return std::clamp<int64_t>(at - member.start, 0, member.shape.numel()); };
  return {within(range.first), within(range.first + range.length) - within(range.first)};
}

Tensor FlatWeights::part_in(const Tensor& values, Range of_values, Range wanted, size_t index) const {
  const Range part = overlap(wanted, index);
  return values.slice(0, part.length == 0 ? 0 : members_[index].start + part.first - of_values.first, part.length);
}

TensorSlice FlatWeights::own_slice(size_t index) const {
  const Range part = overlap(own_range_, index);
  return TensorSlice::elements(part.first, part.length);
}

void FlatWeights::store(size_t index, const std::function<Tensor(Range)>& values) const {
  const Range part = overlap(held_range_, index);
  if (part.length > 0) part_in(held_, held_range_, held_range_, index).copy_from(values(part));
}

FlatWeights::Gathering FlatWeights::start_gathering(DType dtype) const {
  const Tensor whole = Tensor::empty({total_of(slices_)}, dtype, held_.device());
  const Tensor own = own_part(groups_.holders, whole, held_lengths_);
  own.copy_from(held_);
  return {whole, start_all_gather(groups_.holders, own, whole, held_lengths_)};
}

Lengths FlatWeights::slices_of_twins() const {
  const auto first = slices_.begin() + (groups_.all.rank() - groups_.twins.rank());
  return {first, first + groups_.twins.size()};
}

Work FlatWeights::start_sharing_update() const {
  const Communicator& twins = groups_.twins;
  if (twins.size() == 1) return {};
  const Lengths lengths = slices_of_twins();
  return start_all_gather(twins, own_part(twins, held_, lengths), held_, lengths);
}

}  // namespace paddle_dp
