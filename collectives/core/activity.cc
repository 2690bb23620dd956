#include "collectives/core/activity.h"

#include <mutex>
#include <set>

#include <paddle_dp/stats.h>

namespace paddle_dp {

// The counts of all groups that this process has been in.
class Activity::Totals {
 public:
  static Totals& instance() {
    static auto& totals = *new Totals;  // A communicator may be a static variable.
    return totals;
  }

  void enter(const Activity& group) {
    const std::scoped_lock lock(mutex_);
    living_.insert(&group);
  }
  void leave(const Activity& group) {
    const std::scoped_lock lock(mutex_);
    if (living_.erase(&group) == 0) return;
    past_calls_ += group.calls_;
    past_bytes_sent_ += group.bytes_sent_;
  }

 private:
  int64_t total(const int64_t& past, std::atomic<int64_t> Activity::*count) {
    const std::scoped_lock lock(mutex_);
    int64_t sum = past;
    for (const Activity* group : living_) sum += group->*count;
    return sum;
  }

  std::mutex mutex_;  // Guards the next three.
  std::set<const Activity*> living_;
  int64_t past_calls_ = 0;
  int64_t past_bytes_sent_ = 0;
  StatValue<int64_t> calls_{"collective_calls", [this] { return total(past_calls_, &Activity::calls_); }};
  StatValue<int64_t> bytes_sent_{"bytes_sent", [this] { return total(past_bytes_sent_, &Activity::bytes_sent_); }};
};

Activity::Activity(GroupIdentity identity) : identity_(std::move(identity)) {
  if (identity_.carries_messages) return;
  using State = StatusPage::Call::State;
  for (int place = 0; place < std::ssize(page_.calls) && shown_ == &unshown_; ++place) {
    if (State unused = State::unused; !page_.calls[place].state.compare_exchange_strong(unused, State::none_yet))
      continue;
    shown_ = &page_.calls[place];
    place_ = place;
  }
  Totals::instance().enter(*this);
}

Activity::~Activity() {
  shown_->state = StatusPage::Call::State::unused;
  Totals::instance().leave(*this);
}

OpenSpan Activity::open_span(const Fingerprint& call, int64_t bytes) const {
  OpenSpan span(detail::begin_span(traits_of(call.kind).name.data(), EventType::communication));
  span->group = identity_.id;
  span->sequence = call.sequence;
  span->bytes = bytes;
  return span;
}

}  // namespace paddle_dp
