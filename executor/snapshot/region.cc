#include "executor/snapshot/region.h"

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr int64_t region_grain = 1 << 20;

int64_t in_whole_grains(int64_t bytes) { return (bytes / region_grain + 1) * region_grain; }

}  // namespace

std::byte* Region::reach(int64_t bytes) {
  require<DeviceError>(bytes <= limit_, "a rank's snapshot can hold {} bytes in one piece, not {}", limit_, bytes);
  if (!mapping_ || bytes > mapped_) {
    mapped_ = std::min(in_whole_grains(bytes + bytes / 2), limit_);
    mapping_ = memory_->map(offset_, mapped_);
  }
  used_ = std::max(used_, bytes);
  return mapping_.get();
}

Tensor Region::as_tensor(int64_t bytes) {
  std::byte* start = reach(bytes);
  return Tensor::wrap(start, {bytes}, uint8, cpu, mapping_);
}

void Region::trim(int64_t bytes) {
  const int64_t kept = in_whole_grains(2 * bytes);
  if (used_ <= kept) return;
  memory_->release(offset_ + kept, limit_ - kept);
  used_ = kept;
}

Area::Area(const RestartMemory& memory, int number, int holder)
    : memory_(&memory.memory()),
      place_(number * memory.notices().local_size + holder),
      region_bytes_(RestartMemory::room_bytes / (int64_t{count} * banks * regions_in_bank) /
                    memory.notices().local_size / region_grain * region_grain) {}

int64_t Area::offset_of(int bank, int number) const {
  return RestartMemory::room_offset + ((place_ * banks + bank) * regions_in_bank + number) * region_bytes_;
}

}  // namespace paddle_dp
