// Collectives on buffers that all ranks of the host map. Each ends with a step, after which no peer uses a rank's
// buffer.
#include <cstring>

#include "collectives/shm/shm_backend.h"

namespace paddle_dp {

bool ShmBackend::find_buffers(const std::byte* own) {
  const Segment* segment = Segment::holding(own);
  places_[rank_] = segment != nullptr ? Place{own, segment->id(), own - segment->data()} : Place{own};
  channel_.share(places_);
  if (segment == nullptr) return false;
  for (int peer = 0; peer < size_; ++peer) {
    if (places_[peer].segment != segment->id()) return false;
    buffers_[peer] = segment->data() + places_[peer].offset;
  }
  return true;
}

void ShmBackend::release_buffers() {
  channel_.confirm_reads();
  channel_.step();
}

void ShmBackend::reduce_mapped(Slice slice, std::byte* output, Reduction reduction) {
  for (int peer = 0; peer < size_; ++peer) sources_[peer] = buffers_[peer] + slice.offset;
  reduce_in_order(reduction, sources_, output, slice.bytes);
}

void ShmBackend::reduce_into_all(Slice slice, Reduction reduction) {
  for (int64_t start = 0; start < slice.bytes; start += tuning_.block_bytes) {
    const Slice block = slice.window(start, tuning_.block_bytes);
    std::byte* result = buffers_[rank_] + block.offset;
    reduce_mapped(block, result, reduction);
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) std::memcpy(buffers_[peer] + block.offset, result, block.bytes);
    }
  }
}

// Each rank reduces a share, for all. Every cache line is then fetched once.
void ShmBackend::all_reduce_mapped(int64_t bytes, Reduction reduction) {
  reduce_into_all(share_of({0, bytes}, rank_, size_), reduction);
  release_buffers();
}

// The root copies a share to each peer, while the peers fetch the rest.
void ShmBackend::broadcast_mapped(int64_t bytes, int root) {
  const Copy copy = copy_for(bytes);
  const int64_t pushed = share_of({0, bytes}, 0, size_).bytes;
  if (rank_ != root) copy(buffers_[rank_] + pushed, buffers_[root] + pushed, bytes - pushed);
  for (int peer = 0; peer < size_ && rank_ == root; ++peer) {
    if (peer != root) copy(buffers_[peer], buffers_[root], pushed);
  }
  release_buffers();
}

void ShmBackend::all_gather_mapped(std::byte* whole, Slices slices) {
  const Copy copy = copy_for(total_bytes(slices) - slices[rank_].bytes);
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    copy(whole + slices[peer].offset, buffers_[peer] + slices[peer].offset, slices[peer].bytes);
  }
  release_buffers();
}

}  // namespace paddle_dp
