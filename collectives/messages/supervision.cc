// The messenger's thread, which serves the connections and fails the messages that cannot end.
#include <sys/eventfd.h>

#include "collectives/messages/messenger.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// A peer's last answer may still be on its way when it is seen to have gone, and so may the news of why it has.
constexpr std::chrono::milliseconds grace_after_peer_is_gone{500};

}  // namespace

Messenger::~Messenger() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  wake();
  thread_.join();
  while (!pair_groups_.empty()) pair_groups_.erase(pair_groups_.begin());
}

void Messenger::wake() const { eventfd_write(bell_.get(), 1); }

void Messenger::serve() {
  set_cpu_threads(1);
  std::unique_lock lock(mutex_);
  for (Clock::time_point supervised; !is_ending_ || !posted_.empty(); lock.lock()) {
    std::vector<pollfd> events = switchboard_.events();
    const bool is_calling = !posted_.empty() && std::ranges::count(events, -1, &pollfd::fd) > 0;
    events.push_back({.fd = bell_.get(), .events = POLLIN});
    lock.unlock();
    poll(events.data(), events.size(), is_calling ? 1 : static_cast<int>(Monitor::interval.count()));
    if (eventfd_t rings = 0; events.back().revents != 0) eventfd_read(bell_.get(), &rings);
    lock.lock();
    try {
      switchboard_.advance([&](Route route, const std::string& frame) { hear(route, frame); });
    } catch (const std::exception& error) {
      monitor_.report(
          {topology_.rank, fmt::format("{} has failed: {}", topology_.describe(topology_.rank), error.what())});
    }
    if (is_ending_ || Clock::now() - supervised >= Monitor::interval / 2) {
      supervise();
      supervised = Clock::now();
    }
    unlock_and_finish(lock);
  }
}

std::optional<Departure> Messenger::departure_that_ends_open_receives() {
  std::optional<Departure> last;
  int staying = 0;
  for (int rank = 0; rank < topology_.size(); ++rank) {
    const std::optional<Departure> gone = monitor_.departure_of(rank);
    if (gone && !gone->orderly) return gone;
    if (gone) last = gone;
    if (!gone && rank != topology_.rank && switchboard_.ending_with(rank) == nullptr) ++staying;
  }
  return staying == 0 ? last : std::nullopt;
}

std::optional<Failure> Messenger::obstacle(Posted& posted) {
  const bool is_open = posted.peer == any_source;
  const std::optional<Departure> gone =
      is_open ? departure_that_ends_open_receives() : monitor_.departure_of(posted.peer);
  const std::string* ending = is_open ? nullptr : switchboard_.ending_with(posted.peer);
  if (gone || ending != nullptr) {
    const Clock::time_point since = posted.peer_gone_since.value_or(Clock::now());
    posted.peer_gone_since = since;
    const int peer = gone ? gone->position.rank : posted.peer;
    std::string cause = gone && gone->orderly ? "has left without taking part in it" : "has died or exited";
    if (!gone) cause = "has gone, or the connection to it is lost: " + *ending;
    if (Clock::now() - since >= grace_after_peer_is_gone) return Failure{peer, topology_.describe(peer) + ' ' + cause};
  }
  if (posted.is_matched) return std::nullopt;
  // A program may keep a receive open for as long as it likes, as a listener does.
  if (!is_ending_ && !posted.completion->is_awaited()) posted.wait = {};
  const std::string awaited = is_open ? "any rank" : topology_.describe(posted.peer);
  const std::optional<std::string> how_long = monitor_.overdue(posted.wait, posted.call, awaited);
  if (!how_long) return std::nullopt;
  if (is_open)
    return Failure{topology_.rank, fmt::format("no rank sends with tag {}: they have kept {}", posted.tag, *how_long)};
  return Failure{posted.peer,
                 fmt::format("{} is stuck, or has no {} with tag {}: it has kept {}", awaited,
                             posted.call.kind == CallKind::send ? "receive" : "send", posted.tag, *how_long)};
}

void Messenger::supervise() {
  for (Posted& posted : posted_) {
    if (const std::optional<Failure> failure = obstacle(posted)) monitor_.report(*failure);
  }
  const std::optional<Failure> failure = monitor_.failure();
  if (failure && !std::exchange(has_spread_failure_, true)) {
    // The watch between the hosts ends when rank 0 leaves, but two other ranks may go on with their messages.
    switchboard_.send_to_all(bytes_of(Header{.kind = Header::Kind::failure, .number = failure->peer}) + failure->cause);
    for (const auto& [key, group] : pair_groups_)
      afterwards_.emplace_back([pair = group.get(), failure] { pair->abort(*failure); });
  }
  for (auto next = posted_.begin(); next != posted_.end();) {
    const Place posted = next++;
    if (posted->is_matched) continue;
    if (failure) {
      finish(posted, std::make_exception_ptr(monitor_.error_in(posted->call, *failure)));
    } else if (is_ending_ && posted->call.kind == CallKind::receive) {
      finish(posted,
             std::make_exception_ptr(Error(name_of(posted->call) + " was cancelled: its communicator has gone")));
    }
  }
  show_oldest();
}

void Messenger::show_oldest() {
  if (posted_.empty()) return activity_.end();
  const Posted& oldest = posted_.front();
  activity_.show(oldest.call, oldest.tensor.bytes());
  if (oldest.peer != any_source && Clock::now() - oldest.wait.since > Monitor::interval)
    activity_.wait_for(oldest.peer);
}

}  // namespace paddle_dp
