#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>
#include <vector>

#include "collectives/core/monitor.h"
#include "collectives/shm/segment.h"

namespace paddle_dp {

/// The protocol that the ranks of a host speak in shared memory. They move in lock step: each writes what it sends,
/// calls `step`, and then reads what has come. It reads before it writes again, since the two may share memory.
///
/// Invariants:
/// - A rank has two slots and writes no others. Step `n` uses slot `n % 2`, and ends with a release store of `n` to
///   that slot's flag. A rank leaves step `n` when it has acquired `n` from every peer.
/// - So what a rank wrote anywhere before step `n` is visible to all after it, and what a rank read before step `n`
///   may be overwritten after it. That covers the slot of step `n + 1`, which was last read before step `n`.
/// - Each two ranks also have two lanes, which they swap in every step. A rank thus writes to the cache lines that it
///   has just read, and need not fetch them from another core a second time.
/// - A sleeper sets the bell's low bit, fences, and looks at the flags again. A rank that leaves a step fences and
///   looks at the bell. One of the two sees the other, so no wake-up is lost.
class Channel {
 public:
  /// The most that a rank can send to all in one step, and to one peer.
  static constexpr int64_t capacity = 1 << 20;
  static constexpr int64_t lane_capacity(int size) { return size <= 4 ? capacity : 4 * capacity / size / 128 * 128; }

  static int64_t segment_bytes(int size);

  Channel(std::shared_ptr<Segment> segment, Monitor& monitor, Crowding crowding);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// The next step carries `call`, and throws unless all ranks carry the same.
  void begin(const Fingerprint& call) { unchecked_call_ = &call; }

  /// Where to write the `bytes` that the next step sends to all, and where to read those that `peer` has so sent.
  std::byte* to_all(int64_t bytes) const {
    return size_ == 2 ? to(1 - rank_, bytes) : slot(rank_, steps_ + 1).payload(bytes);
  }
  const std::byte* from_all(int peer, int64_t bytes) const {
    return size_ == 2 ? from(peer, bytes) : slot(peer, steps_).payload(bytes);
  }

  /// The same for up to `lane_capacity` bytes that go to one peer. All ranks give the same `bytes`.
  std::byte* to(int peer, int64_t bytes) const {
    return fits_beside_flag(bytes) ? slot(rank_, steps_ + 1).small + place_of(peer, rank_) * bytes : lane(peer);
  }
  const std::byte* from(int peer, int64_t bytes) const {
    return fits_beside_flag(bytes) ? slot(peer, steps_).small + place_of(rank_, peer) * bytes : lane(peer);
  }

  /// The lane shared with `peer` that is this rank's until the next step. It holds what the peer left in it.
  std::byte* lane(int peer) const {
    return lanes_ + (steps_ % 2 == 0 ? rank_ * size_ + peer : peer * size_ + rank_) * lane_capacity(size_);
  }

  void step();

  /// Takes a step that sends this rank's element of `values` to all, and fills in the others.
  template <class Plain>
  void share(std::vector<Plain>& values) {
    std::memcpy(to_all(sizeof(Plain)), &values[rank_], sizeof(Plain));
    step();
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) std::memcpy(&values[peer], from_all(peer, sizeof(Plain)), sizeof(Plain));
    }
  }

  /// For a rank that has read its peers' buffers, before the step that lets them go. It throws if the group is broken:
  /// a peer that has tired of waiting has made that step already, but may have reused its buffer since.
  void confirm_reads() const;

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
  /// The number of `rank` among the peers of `owner`.
  static int place_of(int rank, int owner) { return rank < owner ? rank : rank - 1; }
  bool fits_beside_flag(int64_t bytes) const { return bytes * (size_ - 1) <= int64_t{sizeof(Slot::small)}; }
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
  std::byte* lanes_;
  bool oversubscribed_;
  uint64_t steps_ = 0;
  const Fingerprint* unchecked_call_ = nullptr;
  Clock::time_point yields_again_;
};

}  // namespace paddle_dp
