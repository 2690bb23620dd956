#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include <paddle_dp/stats.h>
#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Keeps freed blocks by size class, so that a steady training step asks the driver for nothing. A block is reused only
/// on the stream that it was allocated for, so it may be freed while that stream's work still needs it. Thread-safe.
class CachingAllocator {
 public:
  struct Block {
    void* memory = nullptr;
    int64_t bytes = 0;
    void* stream = nullptr;  ///< The native handle; null for the compute stream.
  };

  explicit CachingAllocator(Device device);

  /// The allocator that all tensors on `device` share. It is never destroyed.
  static CachingAllocator& of(Device device);

  /// At least `bytes`. Out of memory, it empties the cache and tries again, then throws `DeviceError`.
  /// Without a `stream`, the block is for the compute stream.
  Block allocate(int64_t bytes, const Stream* stream = nullptr);
  void release(Block block);
  void empty_cache();
  MemoryUse use() const;

 private:
  void empty_cache_locked();
  StatValue<int64_t> counter(const char* name, const int64_t& count) const;

  const Device device_;
  mutable std::mutex mutex_;
  std::map<std::pair<void*, int64_t>, std::vector<void*>> free_blocks_;  // By stream and size class.
  std::map<void*, Stream> other_streams_;  // Held, so that no new stream gets the handle of one that has blocks here.
  MemoryUse use_;
  int64_t peak_bytes_ = 0;
  StatValue<int64_t> live_counter_, cached_counter_, system_counter_, peak_counter_;
};

/// Uninitialised room for work on `stream`. It may be dropped as soon as that work is queued.
Tensor scratch(const Shape& shape, DType dtype, const Stream& stream);

}  // namespace paddle_dp
