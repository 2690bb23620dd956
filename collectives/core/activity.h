#pragma once

#include <atomic>
#include <vector>

#include "collectives/core/fingerprint.h"
#include "runtime/base/spans.h"
#include "runtime/base/status_page.h"

namespace paddle_dp {

/// Which group of the job this is.
struct GroupIdentity {
  uint64_t id = 0;  ///< The same on all its ranks.
  /// The job's number for each of its ranks; empty if they are the same.
  std::vector<int> job_ranks;
  /// It only carries the large messages between two ranks of another group, which shows them as its own.
  bool carries_messages = false;

  int job_rank(int rank) const { return job_ranks.empty() ? rank : job_ranks[rank]; }
};

/// Shows a group's calls to the counters, the trace and `paddle-launch --status`. One thread at a time may call.
/// The smallest collectives take 200 ns, so this makes only plain stores unless the process is being traced.
class Activity {
 public:
  explicit Activity(GroupIdentity identity);
  ~Activity();

  const GroupIdentity& identity() const { return identity_; }

  /// `bytes` is this rank's payload, and `sent` the part of it that is for others. Drop the result when the call ends.
  OpenSpan begin(const Fingerprint& call, int64_t bytes, int64_t sent) {
    count(sent);
    show(call, bytes);
    return is_tracing() ? open_span(call, bytes) : nullptr;
  }
  void count(int64_t sent) {
    add(calls_, 1);
    add(bytes_sent_, sent);
  }
  void show(const Fingerprint& call, int64_t bytes) {
    shown_->name = traits_of(call.kind).name;
    shown_->sequence = call.sequence;
    shown_->bytes = bytes;
    shown_->awaited = 0;
    shown_->state.store(StatusPage::Call::State::pending, std::memory_order_release);
    if (shown_ != &unshown_) page_.latest_call.store(place_, std::memory_order_relaxed);
  }
  void wait_for(int rank) { shown_->awaited = identity_.job_rank(rank) + 1; }
  void end() { shown_->state.store(StatusPage::Call::State::done, std::memory_order_release); }

 private:
  class Totals;

  // With one writer, no locked instruction is needed.
  static void add(std::atomic<int64_t>& count, int64_t amount) {
    count.store(count.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  OpenSpan open_span(const Fingerprint& call, int64_t bytes) const;

  GroupIdentity identity_;
  StatusPage& page_ = own_status_page();
  StatusPage::Call unshown_{};  // In case the page is full.
  StatusPage::Call* shown_ = &unshown_;
  int place_ = 0;
  std::atomic<int64_t> calls_ = 0;
  std::atomic<int64_t> bytes_sent_ = 0;
};

}  // namespace paddle_dp
