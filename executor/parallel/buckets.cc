#include "executor/parallel/buckets.h"

#include "collectives/algorithms/common_room.h"
#include "collectives/core/lengths.h"
#include "executor/parallel/fixed_order.h"
#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

using autograd::Access;

// Each gradient and each slice starts on a boundary that vector loads and cuBLAS like.
constexpr int64_t bucket_alignment = 64;

// Two ranks could each update an element under another name, and only one update would be kept.
void require_apart(std::vector<Variable> parameters) {
  const auto start = [](const Variable& parameter) { return parameter.value().data<std::byte>(); };
  std::erase_if(parameters, [](const Variable& parameter) { return parameter.value().numel() == 0; });
  std::ranges::sort(parameters, {}, start);
  for (size_t i = 1; i < parameters.size(); ++i) {
    require(start(parameters[i - 1]) + parameters[i - 1].value().bytes() <= start(parameters[i]),
            "two parameters share memory; tie weights by using one Variable, or turn the option sharded_update off");
  }
}

}  // namespace

Buckets::Buckets(const Communicator& world, const std::vector<Variable>& parameters, const BucketOptions& options)
    : world_(world), options_(options) {
  for (const Variable& parameter : parameters) {
    require(!Access::leaf(parameter).home, "a parameter cannot be trained by two DataParallel objects at once");
  }
  if (options.sum == BucketOptions::Sum::sliced) require_apart(parameters);
  // The first buckets are small, so that a link has work early; each may be four times the one before.
  int64_t limit = std::min<int64_t>(options.bytes, 256 << 10);
  int64_t bytes = 0;
  for (auto first = parameters.begin(), last = first; last != parameters.end();) {
    bytes += last++->value().bytes();
    if (last != parameters.end() && bytes < limit && last->dtype() == first->dtype()) continue;
    add_bucket({std::exchange(first, last), last});
    bytes = 0;
    limit = std::min(options.bytes, 4 * limit);
  }
  // Only now that nothing can throw do the parameters learn of their buckets.
  for (size_t index = 0; index < buckets_.size(); ++index) {
    for (const Member& member : buckets_[index].members) {
      const Variable& parameter = member.parameter;
      autograd::Leaf& leaf = Access::leaf(parameter);
      leaf.home = buckets_[index].buffer.slice(0, member.start, parameter.value().numel()).reshape(parameter.shape());
      if (const Tensor gradient = parameter.grad()) {
        leaf.home.copy_from(gradient);
        leaf.gradient = leaf.home;
      }
      hooks_.push_back(parameter.on_gradient_ready([this, index, place = std::ssize(hooks_)] {
        if (in_last_backward_) arrivals_.push_back(place);
        if (overlapping_) note_ready(index);
      }));
    }
  }
}

Buckets::~Buckets() {
  for (const HookHandle& hook : hooks_) hook.remove();
  for (const Bucket& bucket : buckets_) {
    for (const Member& member : bucket.members) Access::leaf(member.parameter).home = {};
  }
}

void Buckets::add_bucket(std::span<const Variable> parameters) {
  Bucket& bucket = buckets_.emplace_back();
  int64_t blocks = 0;
  for (const Variable& parameter : parameters) {
    bucket.members.push_back({parameter, blocks * bucket_alignment});
    blocks += (parameter.value().numel() + bucket_alignment - 1) / bucket_alignment;
  }
  const DType dtype = parameters.front().dtype();
  bucket.wire = world_.allocate({blocks * bucket_alignment}, options_.wire_dtype.value_or(dtype));
  bucket.buffer = bucket.wire.to(dtype);
  bucket.slices = even_lengths(blocks, world_.size());
  for (int64_t& length : bucket.slices) length *= bucket_alignment;
  bucket.own = own_part(world_, bucket.wire, bucket.slices);

  const int64_t own_start = total_of(std::span(bucket.slices).first(world_.rank()));
  for (Member& member : bucket.members) {
    const auto within = [&](int64_t at) {
      return std::clamp<int64_t>(at - member.start, 0, member.parameter.value().numel());
    };
    member.own = {within(own_start), within(own_start + bucket.own.numel()) - within(own_start)};
  }
}

void Buckets::expect_last_backward(bool may_start) {
  in_last_backward_ = true;
  overlapping_ = may_start && world_.overlaps();
  arrivals_.clear();
  for (Bucket& bucket : buckets_) bucket.ready = 0;
}

void Buckets::note_ready(size_t bucket) {
  ++buckets_[bucket].ready;
  while (started_.size() < buckets_.size()) {
    const Bucket& next = buckets_[started_.size()];
    if (next.ready < next.members.size()) break;
    complete(next);
    started_.push_back(options_.sum == BucketOptions::Sum::sliced
                           ? start_reduce_scatter(world_, next.wire, next.own, ReduceOp::sum, next.slices)
                           : start_all_reduce(world_, next.wire));
  }
}

void Buckets::complete(const Bucket& bucket) {
  for (const Member& member : bucket.members) {
    // Only the negative zero leaves every term as it is.
    if (std::holds_alternative<std::monostate>(member.parameter.gradient()))
      Access::leaf(member.parameter).home.fill(-0.0);
  }
  if (bucket.wire.dtype() != bucket.buffer.dtype()) bucket.wire.copy_from(bucket.buffer);
}

void Buckets::sum(const Bucket& bucket) const {
  complete(bucket);
  switch (options_.sum) {
    case BucketOptions::Sum::whole:
      return all_reduce(world_, bucket.wire);
    case BucketOptions::Sum::sliced:
      return reduce_scatter(world_, bucket.wire, bucket.own, ReduceOp::sum, bucket.slices);
    case BucketOptions::Sum::in_fixed_order:
      return sum_in_fixed_order(world_, bucket.wire);
  }
}

void Buckets::finish() {
  in_last_backward_ = overlapping_ = false;
  for (size_t bucket = started_.size(); bucket < buckets_.size(); ++bucket) sum(buckets_[bucket]);
  for (const Work& work : std::exchange(started_, {})) work.wait();
  for (const Bucket& bucket : buckets_) {
    if (bucket.wire.dtype() != bucket.buffer.dtype()) bucket.buffer.copy_from(bucket.wire);
  }
}

void Buckets::abandon() noexcept {
  in_last_backward_ = overlapping_ = false;
  arrivals_.clear();
  try {
    for (const Work& work : std::exchange(started_, {})) work.wait();
  } catch (const std::exception& error) {
    log_verbose(1, "a dropped step's sum failed, as the next collective will: {}", error.what());
  }
}

void Buckets::for_each_share(const std::function<void(const Variable&, Share)>& visit) const {
  for (const Bucket& bucket : buckets_) {
    for (const Member& member : bucket.members) visit(member.parameter, member.own);
  }
}

void Buckets::gather_gradients() const {
  for (const Bucket& bucket : buckets_) all_gather(world_, bucket.own, bucket.buffer, bucket.slices);
}

// The weights travel side by side, and are copied, so that they can stay where the program has put them.
void Buckets::gather_weights() const {
  for (const Bucket& bucket : buckets_) {
    const Tensor all =
        has_common_room(world_) ? take_room(world_, bucket.buffer.shape(), bucket.buffer.dtype()) : bucket.buffer;
    const auto sent = [&](const Member& member, Share part) {
      return all.slice(0, member.start + part.first, part.count);
    };
    for (const Member& member : bucket.members) {
      if (member.own.count > 0)
        write_to_room(world_, sent(member, member.own), member.own.of(member.parameter.value()));
    }
    share_room(world_, all, bucket.slices);
    for (const Member& member : bucket.members) {
      const Tensor& weight = member.parameter.value();
      const int64_t own_end = member.own.first + member.own.count;
      for (const Share others : {Share{0, member.own.first}, Share{own_end, weight.numel() - own_end}}) {
        if (others.count > 0) others.of(weight).copy_from(sent(member, others));
      }
    }
  }
}

}  // namespace paddle_dp
