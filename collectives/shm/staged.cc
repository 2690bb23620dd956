// Collectives that copy through the channel's slots, so that no peer touches the caller's memory. Each takes at least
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

int64_t ShmBackend::lane_bytes(int64_t longest_slice) const {
  return std::min(longest_slice, tuning_.staged_bytes / size_ / 64 * 64);
}

void ShmBackend::reduce_inboxes(int64_t box_bytes, int64_t offset, const std::byte* own, std::byte* output,
                                int64_t bytes, Reduction reduction) {
  for (int peer = 0; peer < size_; ++peer) sources_[peer] = channel_.inbox(peer, box_bytes) + offset;
  sources_[rank_] = own;
  reduce_in_order(reduction, sources_, output, bytes);
}

// Every rank reduces everything.
void ShmBackend::all_reduce_at_once(std::byte* data, int64_t bytes, Reduction reduction) {
  stage(channel_.outbox(bytes), data, {0, bytes});
  channel_.step();
  reduce_inboxes(bytes, 0, data, data, bytes, reduction);
}

// Each rank reduces a share of each chunk. In one step a peer's lane carries what that peer is to reduce, and the
// rank's own lane its result for the chunk before.
void ShmBackend::all_reduce_staged(std::byte* data, int64_t bytes, Reduction reduction) {
  const int64_t lane = lane_bytes(share_of({0, bytes}, 0, size_).bytes);
  const int64_t box = lane * size_;
  Slice previous;
  for (int64_t start = 0; start < bytes || previous.bytes > 0; start += box) {
    const Slice chunk = Slice{0, bytes}.window(start, box);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) stage(channel_.outbox(box) + peer * lane, data, chunk.window(peer * lane, lane));
    }
    channel_.step();
    const Slice own = chunk.window(rank_ * lane, lane);
    reduce_inboxes(box, rank_ * lane, data + own.offset, data + own.offset, own.bytes, reduction);
    stage(channel_.outbox(box) + rank_ * lane, data, own);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) unstage(channel_.inbox(peer, box) + peer * lane, data, previous.window(peer * lane, lane));
    }
    previous = chunk;
  }
}

void ShmBackend::reduce_scatter_staged(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) {
  const int64_t most = longest(slices);
  const int64_t lane = lane_bytes(most);
  const int64_t box = lane * size_;
  int64_t start = 0;
  do {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) stage(channel_.outbox(box) + peer * lane, whole, slices[peer].window(start, lane));
    }
    channel_.step();
    const Slice own = slices[rank_].window(start, lane);
    if (own.bytes > 0) reduce_inboxes(box, rank_ * lane, whole + own.offset, part + start, own.bytes, reduction);
  } while ((start += lane) < most);
}

void ShmBackend::all_gather_staged(std::byte* whole, Slices slices) {
  const int64_t most = longest(slices);
  const int64_t box = std::min(most, tuning_.staged_bytes / 2);
  int64_t start = 0;
  do {
    stage(channel_.outbox(box), whole, slices[rank_].window(start, box));
    channel_.step();
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) unstage(channel_.inbox(peer, box), whole, slices[peer].window(start, box));
    }
  } while ((start += box) < most);
}

void ShmBackend::all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) {
  int64_t most = 0;
  for (int peer = 0; peer < size_; ++peer) most = std::max(most, peer == rank_ ? 0 : sent[peer].bytes);
  std::memcpy(channel_.outbox(sizeof most), &most, sizeof most);
  channel_.step();
  for (int peer = 0; peer < size_; ++peer) {
    most = std::max(most, *reinterpret_cast<const int64_t*>(channel_.inbox(peer, sizeof most)));
  }

  unstage(input + sent[rank_].offset, output, received[rank_]);
  const int64_t lane = lane_bytes(most);
  const int64_t box = lane * size_;
  for (int64_t start = 0; start < most; start += lane) {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) stage(channel_.outbox(box) + peer * lane, input, sent[peer].window(start, lane));
    }
    channel_.step();
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) unstage(channel_.inbox(peer, box) + rank_ * lane, output, received[peer].window(start, lane));
    }
  }
}

}  // namespace paddle_dp
