#pragma once

#include "runtime/core/allocator.h"

namespace paddle_dp::capture {

/// The one block of memory in which several recordings keep their temporary buffers, as only one runs at a time.
/// Between replays the allocator may take it back, so that eager steps and evaluation need no memory beside it.
class Pool {
 public:
  explicit Pool(Device device) : allocator_(CachingAllocator::of(device)) {}
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Makes at least `bytes` ready for one replay, until `release`. It returns false if the step should run eagerly
  /// instead: the memory is short, or it has been taken back so often that getting it again would cost more than it
  /// saves.
  bool acquire(int64_t bytes);
  void release() { ticket_ = allocator_.park(block_); }

  std::byte* memory() const { return static_cast<std::byte*>(block_.memory); }
  int64_t bytes() const { return block_.bytes; }

 private:
  void back_off();

  CachingAllocator& allocator_;
  CachingAllocator::Block block_;
  uint64_t ticket_ = 0;
  int64_t uses_ = 0;                    // Of this block.
  int64_t pause_ = 0, pause_left_ = 0;  // In calls of `acquire`.
};

}  // namespace paddle_dp::capture
