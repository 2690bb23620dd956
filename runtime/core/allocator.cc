#include "runtime/core/allocator.h"

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"
#include "runtime/core/graph.h"

namespace paddle_dp {
namespace {

// Four classes for each power of two. Sizes that differ from step to step, as sparse gradients' do, then settle on a
// few classes, and at most a fifth of a block is wasted.
int64_t size_class(int64_t bytes) {
  constexpr int64_t smallest = 64;
  const int64_t step = std::max(smallest, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4));
  return std::max(smallest, (bytes + step - 1) / step * step);
}

// Less memory than this is not worth giving back, only to ask for it again.
constexpr int64_t small_pool = 32 << 20;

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
  if (stream == nullptr && !device_.is_cpu()) stream = Graph::capturing_stream(device_);
  Block block{.bytes = size_class(bytes), .stream = stream != nullptr ? stream->native() : nullptr};
  const std::scoped_lock lock(mutex_);
  if (std::vector<void*>& cached = free_blocks_[{block.stream, block.bytes}]; !cached.empty()) {
    block.memory = cached.back();
    cached.pop_back();
    use_.cached_bytes -= block.bytes;
  } else {
    block.memory = ask_driver(block.bytes);
    if (stream != nullptr) other_streams_.emplace(block.stream, *stream);
  }
  use_.live_bytes += block.bytes;
  peak_bytes_ = std::max(peak_bytes_, use_.live_bytes);
  return block;
}

void* CachingAllocator::ask_driver(int64_t bytes) {
  drop_pools_if(
      [&](uint64_t, Parked& parked) { return (parked.allowance -= bytes) < 0 && parked.pool.bytes > small_pool; });
  DeviceDriver& driver = driver_of(device_.kind);
  void* memory = driver.allocate(device_.index, bytes);
  if (memory == nullptr) {
    empty_cache_locked();
    memory = driver.allocate(device_.index, bytes);
  }
  if (memory == nullptr) {
    const std::optional<int64_t> free = driver.free_bytes(device_.index);
    fail<DeviceError>("out of memory on {}: {} bytes were asked for, and tensors hold {}{}", device_, bytes,
                      use_.live_bytes, free ? fmt::format("; {} are free. Try a smaller batch", *free) : "");
  }
  ++use_.system_allocations;
  return memory;
}

CachingAllocator::Block CachingAllocator::allocate_pool(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > small_pool) free_cached_blocks();
  const Block pool{ask_driver(bytes), bytes};
  use_.live_bytes += bytes;
  peak_bytes_ = std::max(peak_bytes_, use_.live_bytes);
  return pool;
}

uint64_t CachingAllocator::park(Block pool) {
  const std::scoped_lock lock(mutex_);
  use_.live_bytes -= pool.bytes;
  use_.cached_bytes += pool.bytes;
  parked_[++tickets_] = {pool, std::max(small_pool, pool.bytes / 8)};
  return tickets_;
}

bool CachingAllocator::unpark(uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  const auto entry = parked_.extract(ticket);
  if (!entry) return false;
  use_.live_bytes += entry.mapped().pool.bytes;
  use_.cached_bytes -= entry.mapped().pool.bytes;
  peak_bytes_ = std::max(peak_bytes_, use_.live_bytes);
  return true;
}

void CachingAllocator::drop_pool(uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  drop_pools_if([&](uint64_t other, const Parked&) { return other == ticket; });
}

void CachingAllocator::drop_pools_if(const std::function<bool(uint64_t, Parked&)>& condition) {
  for (auto entry = parked_.begin(); entry != parked_.end();) {
    if (!condition(entry->first, entry->second)) {
      ++entry;
      continue;
    }
    Stream::compute(device_).synchronize();
    driver_of(device_.kind).release(device_.index, entry->second.pool.memory);
    use_.cached_bytes -= entry->second.pool.bytes;
    entry = parked_.erase(entry);
  }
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
  free_cached_blocks();
  drop_pools_if([](uint64_t, const Parked&) { return true; });
}

void CachingAllocator::free_cached_blocks() {
  Stream::compute(device_).synchronize();  // Queued kernels may still use blocks that the host has freed.
  for (const auto& [handle, stream] : other_streams_) {
    if (!Graph::may_use_memory_of(handle)) stream.synchronize();
  }
  for (auto& [key, blocks] : free_blocks_) {
    if (Graph::may_use_memory_of(key.first)) continue;
    for (void* memory : blocks) driver_of(device_.kind).release(device_.index, memory);
    use_.cached_bytes -= key.second * std::ssize(blocks);
    blocks.clear();
  }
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
