#include "runtime/core/allocator.h"

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Four classes for each power of two. Sizes that differ from step to step, as sparse gradients' do, then settle on a
// few classes, and at most a fifth of a block is wasted.
int64_t size_class(int64_t bytes) {
  constexpr int64_t smallest = 64;
  const int64_t step = std::max(smallest, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4));
  return std::max(smallest, (bytes + step - 1) / step * step);
}

}  // namespace

CachingAllocator::CachingAllocator(Device device)
    : device_(device),
      live_counter_(counter("live_bytes", use_.live_bytes)),
      cached_counter_(counter("cached_bytes", use_.cached_bytes)),
      system_counter_(counter("system_allocations", use_.system_allocations)),
      peak_counter_(counter("peak_bytes", peak_bytes_)) {}

StatValue<int64_t> CachingAllocator::counter(const char* name, const int64_t& count) const {
  return StatValue<int64_t>(fmt::format("{}/{}", device_, name), [this, &count] {
    const std::scoped_lock lock(mutex_);
    return count;
  });
}

CachingAllocator& CachingAllocator::of(Device device) {
  static auto& host = *new CachingAllocator(cpu);
  if (device.is_cpu()) return host;
  static std::mutex mutex;
  static auto& cards = *new std::map<std::pair<DeviceKind, int>, CachingAllocator>;
  const std::scoped_lock lock(mutex);
  return cards.try_emplace({device.kind, device.index}, device).first->second;
}

CachingAllocator::Block CachingAllocator::allocate(int64_t bytes, const Stream* stream) {
  Block block{.bytes = size_class(bytes), .stream = stream != nullptr ? stream->native() : nullptr};
  const std::scoped_lock lock(mutex_);
  if (std::vector<void*>& cached = free_blocks_[{block.stream, block.bytes}]; !cached.empty()) {
    block.memory = cached.back();
    cached.pop_back();
    use_.cached_bytes -= block.bytes;
  } else {
    DeviceDriver& driver = driver_of(device_.kind);
    block.memory = driver.allocate(device_.index, block.bytes);
    if (block.memory == nullptr) {
      empty_cache_locked();
      block.memory = driver.allocate(device_.index, block.bytes);
    }
    if (block.memory == nullptr) {
      const std::optional<int64_t> free = driver.free_bytes(device_.index);
      fail<DeviceError>("out of memory on {}: {} bytes were asked for, and tensors hold {}{}", device_, bytes,
                        use_.live_bytes, free ? fmt::format("; {} are free. Try a smaller batch", *free) : "");
    }
    if (stream != nullptr) other_streams_.emplace(block.stream, *stream);
    ++use_.system_allocations;
  }
  use_.live_bytes += block.bytes;
  peak_bytes_ = std::max(peak_bytes_, use_.live_bytes);
  return block;
}

void CachingAllocator::release(Block block) {
  const std::scoped_lock lock(mutex_);
  free_blocks_[{block.stream, block.bytes}].push_back(block.memory);
  use_.live_bytes -= block.bytes;
  use_.cached_bytes += block.bytes;
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  empty_cache_locked();
}

void CachingAllocator::empty_cache_locked() {
  Stream::compute(device_).synchronize();  // Queued kernels may still use blocks that the host has freed.
  for (const auto& [handle, stream] : other_streams_) stream.synchronize();
  for (const auto& [key, blocks] : free_blocks_) {
    for (void* memory : blocks) driver_of(device_.kind).release(device_.index, memory);
  }
  free_blocks_.clear();
  use_.cached_bytes = 0;
}

MemoryUse CachingAllocator::use() const {
  const std::scoped_lock lock(mutex_);
  return use_;
}

Tensor scratch(const Shape& shape, DType dtype, const Stream& stream) {
  const Device device = stream.device();
  if (stream.native() == Stream::compute(device).native()) return Tensor::empty(shape, dtype, device);
  CachingAllocator& allocator = CachingAllocator::of(device);
  const CachingAllocator::Block block = allocator.allocate(shape.numel() * size_of(dtype), &stream);
  const std::shared_ptr<void> owner(block.memory, [&allocator, block](void*) { allocator.release(block); });
  return Tensor::wrap(block.memory, shape, dtype, device, owner);
}

MemoryUse memory_use(Device device) { return CachingAllocator::of(device).use(); }

void empty_cache(Device device) { CachingAllocator::of(device).empty_cache(); }

}  // namespace paddle_dp
