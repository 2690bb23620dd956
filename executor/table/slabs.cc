#include "executor/table/slabs.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr int64_t largest_slab_bytes = 32 << 20;

int shift_for(int64_t record_bytes) {
  const auto records = static_cast<uint64_t>(largest_slab_bytes / record_bytes);
  return static_cast<int>(std::bit_width(std::max<uint64_t>(records, 1))) - 1;
}

}  // namespace

Slabs::Slabs(int64_t record_bytes) : record_bytes_(record_bytes), shift_(shift_for(record_bytes)) {}

void Slabs::Unmap::operator()(std::byte* slab) const { munmap(slab, bytes); }

void Slabs::resize(int64_t size) {
  const auto needed = static_cast<size_t>((size + (int64_t{1} << shift_) - 1) >> shift_);
  while (slabs_.size() > needed) slabs_.pop_back();
  while (slabs_.size() < needed) {
    const auto bytes = static_cast<size_t>(record_bytes_ << shift_);
    void* const slab = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED) fail_with_errno<DeviceError>("a keyed table cannot get {} more bytes", bytes);
    madvise(slab, bytes, MADV_HUGEPAGE);  // Rows are read at random, so small pages would miss the TLB on most.
    slabs_.emplace_back(static_cast<std::byte*>(slab), Unmap{bytes});
  }
  size_ = size;
}

}  // namespace paddle_dp
