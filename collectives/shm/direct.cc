// Broadcast and all-gather in which each rank reads its peers' own buffers through the kernel, which copies once where
// staging copies twice. No rank ever writes to a peer's, since a peer that has given up waiting may have freed it.
// Sums gain nothing from this: their terms would still pass through a buffer, at the kernel's slower rate.
//
// The kernel may refuse any read: Yama, seccomp and namespaces all can. So the last step says whether every read has
// worked. If not, the ranks stage this call and all later ones. A read from a dead peer fails too, and the next step
// then names that peer, as in any other call.
#include "collectives/shm/shm_backend.h"
#include "runtime/base/log.h"

namespace paddle_dp {

bool ShmBackend::all_gather_direct(std::byte* whole, Slices slices) {
  if (reads_are_refused_) return false;
  if (peers_.empty()) {
    peers_.resize(size_, PeerMemory(mark_));
    channel_.share(peers_);
  }
  std::vector<uint8_t> has_failed(size_);
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    const auto [offset, bytes] = slices[peer];
    if (!peers_[peer].read(whole + offset, places_[peer].address + offset, bytes)) has_failed[rank_] = 1;
  }
  channel_.confirm_reads();
  channel_.share(has_failed);
  reads_are_refused_ = std::ranges::count(has_failed, 1) > 0;
  if (reads_are_refused_) log_verbose(1, "a rank cannot read a peer's memory, so large buffers are staged");
  return !reads_are_refused_;
}

}  // namespace paddle_dp
