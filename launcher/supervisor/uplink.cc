#include "launcher/supervisor/uplink.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {

Uplink::Uplink(std::unique_ptr<Line> line, int launchers)
    : line_(std::move(line)),
      // At most 2,000 reports a second reach the coordinator.
      period_(std::max(0.05, launchers / 2000.0)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this] { talk(); }) {}

Uplink::~Uplink() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  line_->hang_up();
  thread_.join();
}

void Uplink::send(const wire::Report& news) {
  const std::lock_guard lock(mutex_);
  if (news.attempt() > report_.attempt()) report_.set_idle(false);
  if (!news.states().empty()) report_.clear_states();
  report_.MergeFrom(news);
  has_news_ = true;
  changed_.notify_one();
}

Uplink::Inbox Uplink::take() {
  const std::lock_guard lock(mutex_);
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
  Inbox inbox = inbox_;
  inbox_.orders.clear();
  return inbox;
}

void Uplink::talk() {
  std::unique_lock lock(mutex_);
  for (bool over = false; !over;) {
    changed_.wait_for(lock, period_, [&] { return has_news_ || closing_; });
    if (closing_) return;
    const wire::Report report = report_;
    report_.clear_ends();
    report_.clear_signals();
    report_.clear_states();
    has_news_ = false;

    lock.unlock();
    std::optional<wire::Orders> orders;
    std::string refusal;
    try {
      orders = line_->exchange(report);
    } catch (const Error& error) {
      refusal = error.what();
    }
    lock.lock();

    over = !orders || orders->has_verdict();
    inbox_.broken = !orders;
    inbox_.refusal = refusal;
    if (orders) inbox_.last_heard = Clock::now();
    if (orders) inbox_.master_name = orders->master_name();
    if (orders && !over && !orders->has_placement() && orders->signals().empty()) continue;
    if (orders) inbox_.orders.push_back(*orders);
    eventfd_write(wake_.get(), 1);
  }
}

}  // namespace paddle_dp::launcher
