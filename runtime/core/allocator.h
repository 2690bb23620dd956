#pragma once

#include <cstdint>
#include <functional>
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

  /// Takes a pool: a block of just `bytes`, whose owner uses it now and then, and wants the same address each time.
  /// A large one replaces the cache.
  Block allocate_pool(int64_t bytes);
  /// Counts an idle pool as cached memory, and returns its ticket. It is given up when the cache is emptied, or when so
  /// much else is allocated meanwhile that both together would raise the peak by much.
  uint64_t park(Block pool);
  /// Whether the pool is still there. If so, it is the caller's again.
  bool unpark(uint64_t ticket);
  /// Gives up a parked pool now.
  void drop_pool(uint64_t ticket);

  void empty_cache();
  MemoryUse use() const;

 private:
  struct Parked {
    Block pool;
    int64_t allowance;  // What may still be asked of the driver beside it.
  };

  void* ask_driver(int64_t bytes);
  void drop_pools_if(const std::function<bool(uint64_t ticket, Parked&)>& condition);
  void empty_cache_locked();
  void free_cached_blocks();
  StatValue<int64_t> counter(const char* name, const int64_t& count) const;

  const Device device_;
  mutable std::mutex mutex_;
  std::map<std::pair<void*, int64_t>, std::vector<void*>> free_blocks_;  // By stream and size class.
  std::map<void*, Stream> other_streams_;  // Held, so that no new stream gets the handle of one that has blocks here.
  std::map<uint64_t, Parked> parked_;
  uint64_t tickets_ = 0;
  MemoryUse use_;
  int64_t peak_bytes_ = 0;
  StatValue<int64_t> live_counter_, cached_counter_, system_counter_, peak_counter_;
};

/// Uninitialised room for work on `stream`. It may be dropped as soon as that work is queued.
Tensor scratch(const Shape& shape, DType dtype, const Stream& stream);

}  // namespace paddle_dp
