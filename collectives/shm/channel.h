#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "collectives/core/monitor.h"
#include "collectives/shm/segment.h"

namespace paddle_dp {

/// The protocol that the ranks of a host speak in shared memory. They move in lock step: each fills its outbox, calls
/// `step`, and may then read every peer's inbox until its next `step`.
///
/// Invariants:
/// - A rank has two slots and writes no others. Step `n` uses slot `n % 2`, and ends with a release store of `n` to
///   that slot's flag. A rank leaves step `n` when it has acquired `n` from every peer.
/// - So what a rank wrote anywhere before step `n` is visible to all after it, and what a rank read before step `n`
///   may be overwritten after it. That covers the slot of step `n + 1`, which was last read before step `n`.
/// - A sleeper sets the bell's low bit, fences, and looks at the flags again. A rank that leaves a step fences and
///   looks at the bell. One of the two sees the other, so no wake-up is lost.
class Channel {
 public:
  /// The most that a rank can send in one step.
  static constexpr int64_t capacity = 1 << 21;

  static int64_t segment_bytes(int size);

  Channel(std::shared_ptr<Segment> segment, Monitor& monitor, Crowding crowding);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// The next step carries `call`, and throws unless all ranks carry the same.
  void begin(const Fingerprint& call) { unchecked_call_ = &call; }

  /// Where the `bytes` go that the next step sends, and where the `bytes` of the last step have come.
  std::byte* outbox(int64_t bytes) const { return slot(rank_, steps_ + 1).payload(bytes); }
  const std::byte* inbox(int peer, int64_t bytes) const { return slot(peer, steps_).payload(bytes); }

  void step();

 private:
  struct alignas(128) Slot {
    std::atomic<uint64_t> flag;
    Fingerprint call;
    std::byte small[32];  // In the flag's cache line.
    alignas(128) std::byte large[capacity];

    std::byte* payload(int64_t bytes) { return bytes <= int64_t{sizeof small} ? small : large; }
  };
  struct alignas(128) Bell {
    std::atomic<uint32_t> word;  // Twice the number of rings, plus one if a rank sleeps.
  };

  Slot& slot(int rank, uint64_t step) const { return slots_[2 * rank + step % 2]; }
  /// The first rank from `peer` on that has not made the current step, or `size()`.
  int first_missing(int peer) const;
  void wait_for(int peer);
  int yield_for(int peer);
  void sleep_for(int peer);
  void wake_sleepers();
  void compare_calls() const;

  std::shared_ptr<Segment> segment_;
  Monitor& monitor_;
  Bell* bell_;
  Slot* slots_;
  int rank_;
  int size_;
  bool oversubscribed_;
  uint64_t steps_ = 0;
  const Fingerprint* unchecked_call_ = nullptr;
  Clock::time_point yields_again_;
};

}  // namespace paddle_dp
