#include "collectives/rendezvous/board.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "collectives/rendezvous/names.h"
#include "collectives/rendezvous/roster.h"

namespace paddle_dp::rendezvous {

void Board::receive(Caller& caller) {
  const wire::Request& request = caller.request();
  if (request.has_join() && request.join().size() != size_) {
    return caller.refuse(fmt::format("this rank expects {} ranks, but the job has {}", request.join().size(), size_));
  }
  const auto outside = [&](int rank) { return rank < 0 || rank >= size_; };
  if (outside(request.rank()) || std::ranges::any_of(request.exchange().ranks(), outside)) {
    return caller.refuse(fmt::format("the job has only ranks 0 to {}", size_ - 1));
  }
  const Deadline deadline = deadline_after(Seconds(std::clamp(request.timeout_seconds(), 0.0, 1e9)));
  waits_[&caller] = {deadline};
  deadlines_.emplace(deadline, &caller);
  request.has_join() ? join(caller) : exchange(caller);
}

void Board::join(Caller& caller) {
  const int rank = caller.request().rank();
  const auto [place, is_new] = joining_.emplace(rank, &caller);
  if (!is_new) {
    const std::string reason =
        fmt::format("two processes claim to be rank {}, on {} and on {}", rank,
                    place->second->request().join().host_name(), caller.request().join().host_name());
    release(caller);
    caller.refuse(reason);
    refuse_joiners(reason);
  } else if (!failure_.empty()) {
    refuse_joiners(failure_);
  } else if (!ended_.empty()) {
    refuse_joiners(fmt::format("rank {} ended without joining the job", *ended_.begin()));
  } else if (std::ssize(joining_) == size_) {
    meet();
  }
}

void Board::meet() {
  wire::Reply reply;
  wire::Meeting& meeting = *reply.mutable_meeting();
  Roster roster;
  std::unordered_map<std::string, int> host_numbers;
  for (const auto& [rank, caller] : joining_) {
    const wire::Join& join = caller->request().join();
    const auto [host, is_new] = host_numbers.emplace(join.host_id(), host_numbers.size());
    if (is_new) roster.host_names.push_back(join.host_name());
    roster.host_of_rank.push_back(host->second);
    if (meeting.outside_address().empty()) meeting.set_outside_address(join.address());
  }
  pack(roster, meeting);
  std::random_device random;
  meeting.set_session(std::uniform_int_distribution<uint64_t>()(random));
  for (const auto& [rank, caller] : std::exchange(joining_, {})) {
    release(*caller);
    caller->answer(reply);
  }
}

Board::Topic& Board::topic_of(const Caller& caller) {
  const wire::Exchange& exchange = caller.request().exchange();
  return topics_[{exchange.session(), exchange.key()}];
}

void Board::exchange(Caller& caller) {
  const wire::Request& request = caller.request();
  Topic& topic = topic_of(caller);
  if (request.exchange().has_value()) {
    if (!topic.values.emplace(request.rank(), request.exchange().value()).second) {
      release(caller);
      return caller.refuse(fmt::format("this rank has already stored '{}'", request.exchange().key()));
    }
    while (auto waiter = topic.waiting.extract(request.rank())) advance(*waiter.mapped(), topic);
  }
  advance(caller, topic);
}

void Board::advance(Caller& caller, Topic& topic) {
  const auto& ranks = caller.request().exchange().ranks();
  for (int& next = waits_.at(&caller).next; next < ranks.size(); ++next) {
    if (topic.values.contains(ranks[next])) continue;
    topic.waiting.emplace(ranks[next], &caller);
    if (ended_.contains(ranks[next])) give_up(caller, fmt::format(": rank {} has ended", ranks[next]));
    return;
  }
  wire::Reply reply;
  for (const int rank : ranks) reply.add_values(topic.values.at(rank));
  release(caller);
  caller.answer(reply);
}

void Board::release(Caller& caller) { deadlines_.erase({waits_.extract(&caller).mapped().deadline, &caller}); }

// Refuses a waiting caller with the ranks that it still waits for, followed by `why`.
void Board::give_up(Caller& caller, const std::string& why) {
  std::vector<int> missing;
  if (caller.request().has_join()) {
    for (int rank = 0; rank < size_; ++rank) {
      if (!joining_.contains(rank)) missing.push_back(rank);
    }
    return refuse_joiners(fmt::format("{} of {} did not join{}", name_ranks(missing), size_, why));
  }
  const wire::Exchange& exchange = caller.request().exchange();
  Topic& topic = topic_of(caller);
  const auto [first, last] = topic.waiting.equal_range(exchange.ranks(waits_.at(&caller).next));
  topic.waiting.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == &caller; }));
  std::ranges::copy_if(exchange.ranks(), std::back_inserter(missing),
                       [&](int rank) { return !topic.values.contains(rank); });
  std::ranges::sort(missing);
  release(caller);
  caller.refuse(fmt::format("{} did not send '{}'{}", name_ranks(missing), exchange.key(), why));
}

void Board::refuse_joiners(const std::string& reason) {
  failure_ = reason;
  for (const auto& [rank, caller] : std::exchange(joining_, {})) {
    release(*caller);
    caller->refuse(failure_);
  }
}

void Board::rank_ended(int rank) {
  ended_.insert(rank);
  if (!joining_.empty()) refuse_joiners(fmt::format("rank {} ended without joining the job", rank));
  for (auto& [name, topic] : topics_) {
    while (topic.waiting.contains(rank)) {
      give_up(*topic.waiting.find(rank)->second, fmt::format(": rank {} has ended", rank));
    }
  }
}

Deadline Board::expire(Deadline now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Caller& caller = *deadlines_.begin()->second;
    give_up(caller, fmt::format(" within {:.3g} s", caller.request().timeout_seconds()));
  }
  return deadlines_.empty() ? Deadline::max() : deadlines_.begin()->first;
}

std::vector<Caller*> Board::close() {
  std::vector<Caller*> callers;
  for (const auto& [deadline, caller] : deadlines_) callers.push_back(caller);
  *this = Board(size_);
  return callers;
}

}  // namespace paddle_dp::rendezvous
