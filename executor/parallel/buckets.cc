#include "executor/parallel/buckets.h"

#include "executor/parallel/fixed_order.h"
#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

using autograd::Access;

// Each gradient starts on a boundary that vector loads and cuBLAS like.
int64_t padded_length(const Variable& parameter) {
  constexpr int64_t alignment = 64;
  return (parameter.value().numel() + alignment - 1) / alignment * alignment;
}

}  // namespace

Buckets::Buckets(const Communicator& world, const std::vector<Variable>& parameters, int64_t bucket_bytes)
    : world_(world) {
  for (const Variable& parameter : parameters) {
    require(!Access::leaf(parameter).home, "a parameter cannot be trained by two DataParallel objects at once");
  }
  // The first buckets are small, so that a link has work early; each may be four times the one before.
  int64_t limit = std::min<int64_t>(bucket_bytes, 256 << 10);
  std::vector<Variable> members;
  int64_t bytes = 0;
  for (auto parameter = parameters.rbegin(); parameter != parameters.rend(); ++parameter) {
    members.push_back(*parameter);
    bytes += parameter->value().bytes();
    const auto next = parameter + 1;
    if (next != parameters.rend() && bytes < limit && next->dtype() == parameter->dtype()) continue;
    add_bucket(std::exchange(members, {}));
    bytes = 0;
    limit = std::min(bucket_bytes, 4 * limit);
  }
  // Only now that nothing can throw do the parameters learn of their buckets.
  for (size_t index = 0; index < buckets_.size(); ++index) {
    int64_t start = 0;
    for (const Variable& parameter : buckets_[index].parameters) {
      parameter.clear_gradient();
      Access::leaf(parameter).home =
          buckets_[index].buffer.slice(0, start, parameter.value().numel()).reshape(parameter.shape());
      start += padded_length(parameter);
      hooks_.push_back(parameter.on_gradient_ready([this, index] { note_ready(index); }));
    }
  }
}

Buckets::~Buckets() {
  for (const HookHandle& hook : hooks_) hook.remove();
  for (const Bucket& bucket : buckets_) {
    for (const Variable& parameter : bucket.parameters) Access::leaf(parameter).home = {};
  }
}

void Buckets::add_bucket(std::vector<Variable> parameters) {
  int64_t length = 0;
  for (const Variable& parameter : parameters) length += padded_length(parameter);
  const Tensor buffer = world_.allocate({length}, parameters.front().dtype());
  buckets_.push_back({buffer, std::move(parameters)});
}

void Buckets::expect_last_backward() {
  overlapping_ = world_.overlaps();
  for (Bucket& bucket : buckets_) bucket.ready = 0;
}

void Buckets::note_ready(size_t bucket) {
  if (!overlapping_) return;
  ++buckets_[bucket].ready;
  while (started_.size() < buckets_.size()) {
    const Bucket& next = buckets_[started_.size()];
    if (next.ready < next.parameters.size()) break;
    started_.push_back(start_all_reduce(world_, next.buffer));
  }
}

const Tensor& Buckets::completed_buffer(size_t bucket) const {
  for (const Variable& parameter : buckets_[bucket].parameters) {
    // Only the negative zero leaves every term as it is.
    if (std::holds_alternative<std::monostate>(parameter.gradient())) Access::leaf(parameter).home.fill(-0.0);
  }
  return buckets_[bucket].buffer;
}

void Buckets::finish(bool in_fixed_order) {
  overlapping_ = false;
  for (size_t bucket = started_.size(); bucket < buckets_.size(); ++bucket)
    in_fixed_order ? sum_in_fixed_order(world_, completed_buffer(bucket))
                   : all_reduce(world_, completed_buffer(bucket));
  for (const Work& work : std::exchange(started_, {})) work.wait();
}

void Buckets::abandon() noexcept {
  overlapping_ = false;
  try {
    for (const Work& work : std::exchange(started_, {})) work.wait();
  } catch (const std::exception& error) {
    log_verbose(1, "a dropped step's sum failed, as the next collective will: {}", error.what());
  }
}

}  // namespace paddle_dp
