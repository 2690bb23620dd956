// Chooses between the algorithms of mapped.cc, direct.cc and staged.cc.
#include "collectives/shm/shm_backend.h"

#include "collectives/shm/uncached_copy.h"

namespace paddle_dp {

ShmBackend::ShmBackend(std::shared_ptr<Segment> segment, Monitor& monitor, Crowding crowding)
    : channel_(std::move(segment), monitor, crowding),
      rank_(channel_.rank()),
      size_(channel_.size()),
      tuning_(ShmTuning::choose(size_, crowding)),
      buffers_(size_),
      sources_(size_),
      slices_(size_),
      places_(size_) {}

ShmBackend::Copy ShmBackend::copy_for(int64_t received) const {
  if (received >= tuning_.uncached_bytes) return copy_uncached;
  return
      [](std::byte* destination, const std::byte* source, int64_t bytes) { std::copy_n(source, bytes, destination); };
}

void ShmBackend::broadcast(std::byte* data, int64_t bytes, int root) {
  if (size_ == 1) return;
  if (bytes > tuning_.one_step_bytes && find_buffers(data)) return broadcast_mapped(bytes, root);
  std::fill(slices_.begin(), slices_.end(), Slice{});
  slices_[root].bytes = bytes;
  if (bytes >= ShmTuning::direct_bytes && all_gather_direct(data, slices_)) return;
  all_gather_staged(data, slices_);
}

void ShmBackend::all_reduce(std::byte* data, int64_t bytes, Reduction reduction) {
  if (bytes <= tuning_.one_step_bytes) return all_reduce_at_once(data, bytes, reduction);
  if (find_buffers(data)) return all_reduce_mapped(bytes, reduction);
  all_reduce_staged(data, bytes, reduction);
}

void ShmBackend::reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) {
  if (longest(slices) <= tuning_.one_step_bytes || !find_buffers(whole)) {
    return reduce_scatter_staged(whole, slices, part, reduction);
  }
  reduce_mapped(slices[rank_], part, reduction);
  release_buffers();
}

void ShmBackend::all_gather(const std::byte* part, std::byte* whole, Slices slices) {
  if (part != whole + slices[rank_].offset) std::copy_n(part, slices[rank_].bytes, whole + slices[rank_].offset);
  if (size_ == 1) return;
  if (longest(slices) <= tuning_.one_step_bytes) return all_gather_staged(whole, slices);
  if (find_buffers(whole)) return all_gather_mapped(whole, slices);
  if (total_bytes(slices) < ShmTuning::direct_bytes || !all_gather_direct(whole, slices))
    all_gather_staged(whole, slices);
}

}  // namespace paddle_dp
