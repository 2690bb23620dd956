#include "collectives/shm/channel.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include <climits>

namespace paddle_dp {
namespace {

using std::chrono::microseconds;

constexpr int spins = 1000;            // Some tens of microseconds.
constexpr microseconds yielding{500};  // Then it yields for this long, and then it sleeps.
constexpr microseconds lost_time_slice{
    1000};  // A yield this long has fed a busy process, which a sleeper would pre-empt.
constexpr microseconds without_yields{20000};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

int64_t Channel::segment_bytes(int size) {
  return sizeof(Bell) + size * (2 * sizeof(Slot) + size * lane_capacity(size));
}

Channel::Channel(std::shared_ptr<Segment> segment, Monitor& monitor, Crowding crowding)
    : segment_(std::move(segment)),
      monitor_(monitor),
      bell_(reinterpret_cast<Bell*>(segment_->data())),
      slots_(reinterpret_cast<Slot*>(bell_ + 1)),
      rank_(monitor.topology().local_rank),
      size_(monitor.topology().local_size()),
      lanes_(reinterpret_cast<std::byte*>(slots_ + 2 * size_)),
      oversubscribed_(crowding.oversubscribed()) {}

void Channel::step() {
  Slot& own = slot(rank_, ++steps_);
  if (unchecked_call_ != nullptr) own.call = *unchecked_call_;
  own.flag.store(steps_, std::memory_order_release);
  if (const int peer = first_missing(0); peer < size_) wait_for(peer);
  wake_sleepers();
  if (unchecked_call_ != nullptr) compare_calls();
  unchecked_call_ = nullptr;
}

void Channel::confirm_reads() const {
  std::atomic_thread_fence(std::memory_order_acquire);
  if (const std::optional<Failure> failure = monitor_.failure()) monitor_.raise(*failure);
}

int Channel::first_missing(int peer) const {
  while (peer < size_ && (peer == rank_ || slot(peer, steps_).flag.load(std::memory_order_acquire) == steps_)) ++peer;
  return peer;
}

void Channel::wait_for(int peer) {
  for (int spin = 0; spin < spins && peer < size_ && !oversubscribed_; ++spin) {
    relax();
    peer = first_missing(peer);
  }
  if (peer < size_) peer = yield_for(peer);
  if (peer < size_) sleep_for(peer);
}

int Channel::yield_for(int peer) {
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; peer < size_ && now >= yields_again_ && now - start < yielding;) {
    sched_yield();
    const Clock::time_point before = std::exchange(now, Clock::now());
    if (now - before > lost_time_slice) yields_again_ = now + without_yields;
    peer = first_missing(peer);
  }
  return peer;
}

void Channel::sleep_for(int peer) {
  constexpr timespec nap{.tv_nsec = std::chrono::nanoseconds(Monitor::interval).count()};
  Monitor::Wait wait;
  for (Clock::time_point checked = wait.since;;) {
    const uint32_t armed = bell_->word.fetch_or(1, std::memory_order_relaxed) | 1;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (peer = first_missing(peer); peer == size_) return;
    syscall(SYS_futex, &bell_->word, FUTEX_WAIT, armed, &nap);
    if (peer = first_missing(peer); peer == size_) return;
    if (Clock::now() - checked < Monitor::interval) continue;
    monitor_.check(wait, monitor_.topology().local_ranks()[peer]);
    checked = Clock::now();
  }
}

void Channel::wake_sleepers() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  uint32_t word = bell_->word.load(std::memory_order_relaxed);
  if (word % 2 == 1 && bell_->word.compare_exchange_strong(word, word + 1, std::memory_order_relaxed)) {
    syscall(SYS_futex, &bell_->word, FUTEX_WAKE, INT_MAX);
  }
}

void Channel::compare_calls() const {
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_ || slot(peer, steps_).call == *unchecked_call_) continue;
    // All ranks name the same pair: the first rank, and the first that differs from it.
    int other = 1;
    while (slot(other, steps_).call == slot(0, steps_).call) ++other;
    const std::vector<int>& ranks = monitor_.topology().local_ranks();
    monitor_.raise_disagreement(ranks[0], slot(0, steps_).call, ranks[other], slot(other, steps_).call);
  }
}

}  // namespace paddle_dp
