// Collectives that copy through the channel, so that no peer touches the caller's memory. Each takes at least
// one step, also with nothing to move, because the step compares the calls.
#include <algorithm>
#include <cstring>

#include "collectives/shm/shm_backend.h"

namespace paddle_dp {
namespace {

void stage(std::byte* box, const std::byte* buffer, Slice slice) {
  if (slice.bytes > 0) std::memcpy(box, buffer + slice.offset, slice.bytes);
}

void unstage(const std::byte* box, std::byte* buffer, Slice slice) {
  if (slice.bytes > 0) std::memcpy(buffer + slice.offset, box, slice.bytes);
}

}  // namespace

// Every rank reduces everything.
void ShmBackend::all_reduce_at_once(std::byte* data, int64_t bytes, Reduction reduction) {
  stage(channel_.to_all(bytes), data, {0, bytes});
  channel_.step();
  for (int peer = 0; peer < size_; ++peer) sources_[peer] = peer == rank_ ? data : channel_.from_all(peer, bytes);
  reduce_in_order(reduction, sources_, data, bytes);
}

// Each rank reduces a share of each chunk, and its result goes back in the lanes that the terms have come in.
void ShmBackend::all_reduce_staged(std::byte* data, int64_t bytes, Reduction reduction) {
  const int64_t lane = tuning_.to_each_bytes;
  for (int64_t start = 0; start < bytes; start += lane * size_) {
    const Slice chunk = Slice{0, bytes}.window(start, lane * size_);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) stage(channel_.lane(peer), data, share_of(chunk, peer, size_));
    }
    channel_.step();
    const Slice own = share_of(chunk, rank_, size_);
    for (int peer = 0; peer < size_; ++peer) buffers_[peer] = peer == rank_ ? data + own.offset : channel_.lane(peer);
    reduce_into_all({0, own.bytes}, reduction);
    channel_.step();
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) unstage(channel_.lane(peer), data, share_of(chunk, peer, size_));
    }
  }
}

void ShmBackend::send_to_each(const std::byte* buffer, Slices slices, int64_t start, int64_t bytes) {
  for (int peer = 0; peer < size_; ++peer) {
    if (peer != rank_) stage(channel_.to(peer, bytes), buffer, slices[peer].window(start, bytes));
  }
  channel_.step();
}

void ShmBackend::reduce_scatter_staged(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) {
  const int64_t most = longest(slices);
  const int64_t each = std::min(most, tuning_.to_each_bytes);
  int64_t start = 0;
  do {
    send_to_each(whole, slices, start, each);
    const Slice own = slices[rank_].window(start, each);
    for (int peer = 0; peer < size_; ++peer)
      sources_[peer] = peer == rank_ ? whole + own.offset : channel_.from(peer, each);
    if (own.bytes > 0) reduce_in_order(reduction, sources_, part + start, own.bytes);
  } while ((start += each) < most);
}

void ShmBackend::all_gather_staged(std::byte* whole, Slices slices) {
  const int64_t most = longest(slices);
  // Rewriting lines that are still in a reader's own cache is slow, and shorter steps would come round to them sooner.
  const int64_t each = std::min(most, Channel::capacity);
  const Copy copy = copy_for(total_bytes(slices) - slices[rank_].bytes);
  int64_t start = 0;
  do {
    stage(channel_.to_all(each), whole, slices[rank_].window(start, each));
    channel_.step();
    for (int peer = 0; peer < size_; ++peer) {
      const auto [offset, bytes] = slices[peer].window(start, each);
      if (peer != rank_ && bytes > 0) copy(whole + offset, channel_.from_all(peer, each), bytes);
    }
  } while ((start += each) < most);
}

void ShmBackend::all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) {
  // The longest slice on any rank sets the number of steps.
  int64_t most = 0;
  for (int peer = 0; peer < size_; ++peer) most = std::max(most, peer == rank_ ? 0 : sent[peer].bytes);
  std::memcpy(channel_.to_all(sizeof most), &most, sizeof most);
  channel_.step();
  for (int peer = 0; peer < size_; ++peer) {
    if (peer != rank_) most = std::max(most, *reinterpret_cast<const int64_t*>(channel_.from_all(peer, sizeof most)));
  }

  unstage(input + sent[rank_].offset, output, received[rank_]);
  const int64_t each = std::min(most, tuning_.to_each_bytes);
  for (int64_t start = 0; start < most; start += each) {
    send_to_each(input, sent, start, each);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) unstage(channel_.from(peer, each), output, received[peer].window(start, each));
    }
  }
}

}  // namespace paddle_dp
