#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include <paddle_dp/device.h>

namespace paddle_dp {

/// Keeps freed blocks by size class, so that a steady training step asks the driver for nothing. Thread-safe.
class CachingAllocator {
 public:
  struct Block {
    void* memory = nullptr;
    int64_t bytes = 0;
  };

  explicit CachingAllocator(Device device) : device_(device) {}

  /// The allocator that all tensors on `device` share. It is never destroyed.
  static CachingAllocator& of(Device device);

  /// At least `bytes`. Out of memory, it empties the cache and tries again, then throws `DeviceError`.
  Block allocate(int64_t bytes);
  void release(Block block);
  void empty_cache();
  MemoryUse use() const;

 private:
  void empty_cache_locked();

  const Device device_;
  mutable std::mutex mutex_;
  std::map<int64_t, std::vector<void*>> free_blocks_;  // By size class.
  MemoryUse use_;
};

}  // namespace paddle_dp
