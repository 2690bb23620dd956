// Collectives on buffers that all ranks of the host map. Each ends with a step, after which no peer uses a rank's
// buffer.
#include <cstring>

#include "collectives/shm/shm_backend.h"

namespace paddle_dp {

bool ShmBackend::find_buffers(const std::byte* own) {
  struct Place {
    uint64_t segment = 0;
    int64_t offset = 0;
  };
  const Segment* segment = Segment::holding(own);
  const Place own_place = segment != nullptr ? Place{segment->id(), own - segment->data()} : Place{};
  std::memcpy(channel_.outbox(sizeof(Place)), &own_place, sizeof(Place));
  channel_.step();
  if (segment == nullptr) return false;
  for (int peer = 0; peer < size_; ++peer) {
    Place place;
    std::memcpy(&place, channel_.inbox(peer, sizeof(Place)), sizeof(Place));
    if (place.segment != own_place.segment) return false;
    buffers_[peer] = segment->data() + place.offset;
  }
  return true;
}

void ShmBackend::reduce_mapped(Slice slice, std::byte* output, Reduction reduction) {
  for (int peer = 0; peer < size_; ++peer) sources_[peer] = buffers_[peer] + slice.offset;
  reduce_in_order(reduction, sources_, output, slice.bytes);
}

// Chunk by chunk, each rank reduces its share and then fetches the others'.
void ShmBackend::all_reduce_mapped(std::byte* data, int64_t bytes, Reduction reduction) {
  for (int64_t start = 0; start < bytes; start += tuning_.mapped_bytes) {
    const Slice chunk = Slice{0, bytes}.window(start, tuning_.mapped_bytes);
    const Slice own = share_of(chunk, rank_, size_);
    reduce_mapped(own, data + own.offset, reduction);
    channel_.step();
    for (int distance = 1; distance < size_; ++distance) {
      const int peer = (rank_ + distance) % size_;
      const Slice share = share_of(chunk, peer, size_);
      std::memcpy(data + share.offset, buffers_[peer] + share.offset, share.bytes);
    }
  }
  channel_.step();
}

void ShmBackend::all_gather_mapped(std::byte* whole, Slices slices) {
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    std::memcpy(whole + slices[peer].offset, buffers_[peer] + slices[peer].offset, slices[peer].bytes);
  }
  channel_.step();
}

}  // namespace paddle_dp
