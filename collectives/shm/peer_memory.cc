#include "collectives/shm/peer_memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace paddle_dp {

PeerMemory::PeerMemory(const uint64_t& mark) : mark_address_(&mark), mark_(mark), process_(getpid()) {}

bool PeerMemory::read(std::byte* destination, const std::byte* source, int64_t bytes) const {
  constexpr int64_t most = 1 << 30;  // One system call moves less than 2 GiB.
  for (int64_t start = 0; start < bytes; start += most) {
    const auto length = static_cast<size_t>(std::min(most, bytes - start));
    uint64_t mark = 0;
    const std::array<iovec, 2> here{{{&mark, sizeof mark}, {destination + start, length}}};
    const std::array<iovec, 2> there{
        {{const_cast<uint64_t*>(mark_address_), sizeof mark}, {const_cast<std::byte*>(source + start), length}}};
    const ssize_t count = process_vm_readv(process_, here.data(), here.size(), there.data(), there.size(), 0);
    if (count != static_cast<ssize_t>(sizeof mark + length) || mark != mark_) return false;
  }
  return true;
}

}  // namespace paddle_dp
