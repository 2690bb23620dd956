#include "executor/sync/bucket.h"

#include "collectives/algorithms/common_room.h"
#include "collectives/core/lengths.h"
#include "executor/sync/alignment.h"
#include "runtime/base/log.h"
#include "runtime/capture/capture.h"

namespace paddle_dp {

Bucket::Bucket(const SyncContext& context, ParameterSync::Members members, Sum sum)
    : context_(context), position_(members.back()->position) {
  std::ranges::stable_sort(members, {}, &SyncedParameter::owner);
  int64_t length = 0;
  for (SyncedParameter* member : members) {
    places_.push_back({member, length});
    length += aligned_length(member->variable.numel());
  }
  if (sum == Sum::reduce_scatter) {
    cut_into_slices(length);
    length = total_of(slices_);
  }
  reducer_ = make_reducer(context.world, context.plan, {length, members[0]->variable.dtype(), slices_});
  direct_gradients();
  BucketQueue& queue = context.buckets;
  queue.buckets_.insert(std::ranges::upper_bound(queue.buckets_, position_, {}, &Bucket::position_), this);
  for (SyncedParameter* member : members)
    hooks_.push_back(
        member->variable.on_gradient_ready([this, member] { context_.buckets.note_gradient(*this, *member); }));
}

Bucket::~Bucket() {
  std::erase(context_.buckets.buckets_, this);
  for (const HookHandle& hook : hooks_) hook.remove();
  for (const Place& place : places_) place.member->control->collect_into({});
}

std::vector<std::unique_ptr<Bucket>> Bucket::fill(const SyncContext& context, const ParameterSync::Members& members,
                                                  Sum sum) {
  std::map<std::pair<DType, bool>, ParameterSync::Members> kinds;
  for (SyncedParameter* member : members)
    kinds[{member->variable.dtype(), member->owner.has_value()}].push_back(member);
  std::vector<std::unique_ptr<Bucket>> buckets;
  for (const auto& [kind, alike] : kinds) {
    // The first buckets are small, so that a link has work early; each may be four times the one before.
    int64_t limit = std::min<int64_t>(context.plan.bucket_bytes, 256 << 10);
    int64_t bytes = 0;
    for (auto first = alike.begin(), last = first; last != alike.end();) {
      bytes += (*last++)->variable.value().bytes();
      if (last != alike.end() && bytes < limit) continue;
      buckets.push_back(
          std::make_unique<Bucket>(context, ParameterSync::Members(std::exchange(first, last), last), sum));
      bytes = 0;
      limit = std::min(context.plan.bucket_bytes, 4 * limit);
    }
  }
  return buckets;
}

Tensor Bucket::view(const Tensor& buffer, const Place& place) {
  const Shape& shape = place.member->variable.shape();
  return buffer.slice(0, place.start, shape.numel()).reshape(shape);
}

void Bucket::cut_into_slices(int64_t length) {
  const Communicator& world = context_.world;
  if (places_[0].member->owner) {
    slices_.resize(world.size());
    for (const Place& place : places_) slices_[*place.member->owner] += aligned_length(place.member->variable.numel());
  } else {
    slices_ = equal_aligned_slices(length, world.size());
  }
  const int64_t own_start = slice_start(world.rank());
  for (const Place& place : places_) {
    const auto within = [&](int64_t at) {
      return std::clamp<int64_t>(at - place.start, 0, place.member->variable.value().numel());
    };
    place.member->slice =
        TensorSlice::elements(within(own_start), within(own_start + slices_[world.rank()]) - within(own_start));
  }
}

void Bucket::direct_gradients() {
  const Tensor input = reducer_->input();
  if (input_ && input.address() == input_.address()) return;
  input_ = input;
  for (const Place& place : places_) place.member->control->collect_into(view(input_, place));
}

void Bucket::seal() {
  if (std::exchange(is_sealed_, true)) return;
  for (const Place& place : places_) {
    // Only the negative zero leaves every term as it is.
    if (place.member->own_form() == GradientForm::absent) view(input_, place).fill(-0.0);
  }
  reducer_->end_group();
}

void Bucket::end_group() {
  seal();
  is_sealed_ = false;
  for (const Place& place : places_) place.member->put_gradient({});
  direct_gradients();
}

void Bucket::hand_out_sums(bool whole) {
  const Communicator& world = context_.world;
  if (whole && !slices_.empty()) all_gather(world, own_part(world, sums_, slices_), sums_, slices_);
  for (const Place& place : places_) {
    SyncedParameter::InStep& step = place.member->step;
    step.has_whole_sum = whole || slices_.empty();
    step.sum = step.has_whole_sum ? view(sums_, place) : place.member->slice.of(view(sums_, place));
  }
}

// The weights travel side by side, and are copied, so that they can stay where the program has put them.
void Bucket::gather_weights() {
  const Communicator& world = context_.world;
  if (has_common_room(world)) return gather_weights_in_common_room();
  if (const std::optional<Work> started = std::exchange(gathering_, {})) {
    started->wait();
  } else {
    write_weights(slice_start(world.rank()), own_part(world, sums_, slices_));
    all_gather(world, own_part(world, sums_, slices_), sums_, slices_);
  }
  const int64_t own_end = slice_start(world.rank() + 1);
  read_weights(0, sums_.slice(0, 0, slice_start(world.rank())));
  read_weights(own_end, sums_.slice(0, own_end, sums_.numel() - own_end));
}

void Bucket::start_gathering_weights() {
  const Tensor own = own_part(context_.world, sums_, slices_);
  write_weights(slice_start(context_.world.rank()), own);
  gathering_ = start_all_gather(context_.world, own, sums_, slices_);
}

// The room is kept for good, and one embedding may be half of the model. So a large bucket goes through it in pieces.
void Bucket::gather_weights_in_common_room() const {
  constexpr int64_t most_elements_in_room = 1 << 22;
  const Communicator& world = context_.world;
  const int64_t longest = std::ranges::max(slices_);
  const int64_t piece = std::min(longest, most_elements_in_room / world.size() / flat_alignment * flat_alignment);
  for (int64_t done = 0; done < longest; done += piece) {
    const Tensor room = take_room(world, {world.size(), piece}, sums_.dtype());
    const auto piece_of = [&](int rank) {
      return room[rank].slice(0, 0, std::clamp<int64_t>(slices_[rank] - done, 0, piece));
    };
    write_weights(slice_start(world.rank()) + done, piece_of(world.rank()));
    barrier(world);
    for (int rank = 0; rank < world.size(); ++rank) {
      if (rank != world.rank()) read_weights(slice_start(rank) + done, piece_of(rank));
    }
  }
}

int64_t Bucket::slice_start(int rank) const { return total_of(std::span(slices_).first(rank)); }

void Bucket::pair_with_weights(int64_t start, const Tensor& part, const auto& action) const {
  for (const Place& place : places_) {
    const Tensor& weight = place.member->variable.value();
    const int64_t first = std::max(start, place.start);
    const int64_t count = std::min(start + part.numel(), place.start + weight.numel()) - first;
    if (count > 0)
      action(TensorSlice::elements(first - place.start, count).of(weight), part.slice(0, first - start, count));
  }
}

void Bucket::write_weights(int64_t start, const Tensor& part) const {
  pair_with_weights(start, part,
                    [&](const Tensor& weights, const Tensor& copy) { write_to_room(context_.world, copy, weights); });
}

void Bucket::read_weights(int64_t start, const Tensor& part) const {
  pair_with_weights(start, part, [](const Tensor& weights, const Tensor& copy) { weights.copy_from(copy); });
}

ParameterSync::Members Bucket::members() const {
  ParameterSync::Members members;
  for (const Place& place : places_) members.push_back(place.member);
  return members;
}

void Bucket::reset() {
  ready_ = 0;
  is_sealed_ = false;
  if (const std::optional<Work> started = std::exchange(gathering_, {})) started->wait();
  reducer_->reset();
  direct_gradients();
}

void BucketQueue::note_gradient(Bucket& bucket, SyncedParameter& member) {
  if (!member.step.arrival) member.step.arrival = arrivals_++;
  if (!is_overlapping_) return;
  ++bucket.ready_;
  while (started_ < buckets_.size() && buckets_[started_]->ready_ == buckets_[started_]->places_.size()) {
    capture::call_in_order({}, [this](std::span<const Tensor>) {
      buckets_[started_]->seal();
      buckets_[started_]->reducer_->start(true);
      ++started_;
    });
  }
}

void BucketQueue::finish() {
  is_overlapping_ = false;
  for (; started_ < buckets_.size(); ++started_) buckets_[started_]->reducer_->start(false);
  for (Bucket* bucket : buckets_) bucket->sums_ = bucket->reducer_->finish();
}

std::vector<Bucket*> BucketQueue::gathered_early() const {
  std::vector<Bucket*> early;
  for (Bucket* bucket : buckets_) {
    const Communicator& world = bucket->context_.world;
    if (!bucket->slices_.empty() && world.size() > 1 && !has_common_room(world)) early.push_back(bucket);
  }
  return early;
}

void BucketQueue::reset() noexcept {
  is_overlapping_ = false;
  started_ = 0;
  arrivals_ = 0;
  for (Bucket* bucket : buckets_) {
    try {
      bucket->reset();
    } catch (const std::exception& error) {
      log_verbose(1, "a dropped step's sum failed, as the next collective will: {}", error.what());
    }
  }
}

}  // namespace paddle_dp
