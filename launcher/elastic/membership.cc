#include "launcher/elastic/membership.h"

#include <algorithm>
#include <random>

namespace paddle_dp::launcher {
namespace {

using Standing = Membership::Standing;

// The members of a running job take this long to call on a launcher that has just bound a master's address.
constexpr Seconds time_to_be_found{0.5};

HostId leader_of(const wire::View& view) { return view.hosts(0).id(); }

const wire::View* attempt_of(HostId leader, const wire::Presence& presence) {
  const auto found = std::ranges::find(presence.attempts(), leader, leader_of);
  return found != presence.attempts().end() ? &*found : nullptr;
}

// A leader that proposes again has not formed its earlier attempt, or else it would have said so.
bool satisfies(const wire::View& side, const wire::Presence& voter) {
  const HostIds hosts = ids_of(side);
  const HostIds dead(side.dead().begin(), side.dead().end());
  return has_quorum(voter.formed(), hosts, dead) && std::ranges::all_of(voter.attempts(), [&](const wire::View& other) {
           return leader_of(other) == leader_of(side) || has_quorum(other, hosts, dead);
         });
}

// Of the attempts by other leaders.
int64_t highest_number(const wire::Presence& presence, HostId leader) {
  int64_t number = presence.formed().number();
  for (const wire::View& attempt : presence.attempts()) {
    if (leader_of(attempt) != leader) number = std::max(number, attempt.number());
  }
  return number;
}

}  // namespace

HostIds ids_of(const wire::View& view) {
  HostIds ids;
  for (const wire::Host& host : view.hosts()) ids.insert(host.id());
  return ids;
}

bool has_quorum(const wire::View& view, const HostIds& side, const HostIds& dead) {
  int lead = 0;
  std::optional<bool> has_first;
  for (const wire::Host& host : view.hosts()) {
    if (dead.contains(host.id())) continue;
    lead += side.contains(host.id()) ? 1 : -1;
    has_first = has_first.value_or(side.contains(host.id()));
  }
  return lead > 0 || (lead == 0 && has_first.value_or(true));
}

Membership::Membership(const wire::Host& self, const Rules& rules, Clock::time_point now) : rules_(rules), start_(now) {
  *own_.mutable_host() = self;
}

wire::Presence Membership::message_for(HostId peer, Clock::time_point now) {
  wire::Presence message = own_;
  message.set_stamp(last_stamp_ = std::max(last_stamp_ + 1, now.time_since_epoch().count()));
  if (const wire::Presence* theirs = presence_of(peer)) message.set_echo(theirs->stamp());
  return message;
}

Membership::Peer& Membership::peer_for(const wire::Host& host, Clock::time_point now) {
  return peers_.try_emplace(host.id(), Peer{.host = host, .known_since = now, .awaited_since = now}).first->second;
}

void Membership::hear(const wire::Presence& presence, Clock::time_point now) {
  const wire::View& theirs = presence.formed();
  const wire::Presence* last = presence_of(presence.host().id());
  const bool is_of_other_job = view().number() > 0 && theirs.number() > 0 && theirs.job() != view().job();
  // The same command may be run again while the last job's launchers are still saying goodbye.
  const bool is_of_ended_job = presence.has_verdict() && !peers_.contains(presence.host().id());
  if (presence.host().id() == id() || is_of_other_job || is_of_ended_job) return;
  if (last != nullptr && presence.stamp() <= last->stamp()) return;

  Peer& peer = peer_for(presence.host(), now);
  peer.host = presence.host();
  peer.presence = presence;
  peer.awaited_since = now;
  peer.standing = Standing::present;
  peer.is_vouched_dead = false;
  if (presence.echo() != 0) peer.echoed = Clock::time_point(Clock::duration(presence.echo()));
  // A newcomer believes only a member, since a launcher that is no member may have outlived the job.
  if (theirs.number() > view().number() && (view().number() > 0 || ids_of(theirs).contains(peer.host.id())))
    adopt_formed(theirs);
  if (presence.has_left()) bury(peer, true);
}

void Membership::adopt_formed(const wire::View& view) {
  if (is_member() && !ids_of(view).contains(id())) ++expulsions_;
  *own_.mutable_formed() = view;
  auto& attempts = *own_.mutable_attempts();
  attempts.erase(std::remove_if(attempts.begin(), attempts.end(),
                                [&](const wire::View& attempt) { return attempt.number() <= this->view().number(); }),
                 attempts.end());
  if (pledged_ && pledged_->number() <= this->view().number()) pledged_.reset();
}

void Membership::list_attempt(const wire::View& attempt) {
  if (attempt.number() <= view().number()) return;
  const auto earlier = std::ranges::find(*own_.mutable_attempts(), leader_of(attempt), leader_of);
  if (earlier == own_.mutable_attempts()->end()) {
    *own_.add_attempts() = attempt;
  } else if (earlier->number() < attempt.number()) {
    *earlier = attempt;
  }
}

void Membership::note_gone(HostId id, Clock::time_point now) {
  const auto entry = peers_.find(id);
  if (entry == peers_.end() || entry->second.standing == Standing::gone) return;
  Peer& peer = entry->second;
  bury(peer, peer.echoed && now - *peer.echoed < rules_.timeout);
}

void Membership::bury(Peer& peer, bool vouches) {
  peer.standing = Standing::gone;
  peer.is_vouched_dead = vouches;
  if (!vouches || !peer.presence) return;
  for (const wire::View& attempt : peer.presence->attempts()) list_attempt(attempt);
}

void Membership::note_pause(Clock::time_point now) {
  for (auto& [id, peer] : peers_) {
    if (peer.standing == Standing::present) peer.awaited_since = now;
  }
}

void Membership::review_peers(Clock::time_point now) {
  HostIds in_views;
  const auto meet_hosts_of = [&](const wire::View& one) {
    for (const wire::Host& host : one.hosts()) {
      if (host.id() != id()) in_views.insert(peer_for(host, now).host.id());
    }
  };
  meet_hosts_of(view());
  std::ranges::for_each(own_.attempts(), meet_hosts_of);
  std::erase_if(peers_, [&](const auto& entry) {
    return !in_views.contains(entry.first) && now - entry.second.awaited_since > 2 * rules_.timeout;
  });

  own_.clear_unheard();
  own_.clear_dead();
  own_.set_is_ready(true);
  for (auto& [id, peer] : peers_) {
    if (peer.standing == Standing::present && now - peer.awaited_since >= rules_.timeout)
      peer.standing = Standing::silent;
    if (peer.standing != Standing::present && in_views.contains(id)) own_.add_unheard(id);
    if (peer.is_vouched_dead) own_.add_dead(id);
    if (peer.standing == Standing::present && !peer.presence) own_.set_is_ready(false);
  }
  const auto has_ended = [&](const wire::Host& host) { return standing_of(host.id()) == Standing::gone; };
  if (view().number() > 0 && std::ranges::all_of(view().hosts(), has_ended) && own_.attempts().empty()) {
    own_.clear_formed();  // Whatever comes next is a new job.
    own_.clear_accepted_number();
  }
}

// Those who are present and could be in the next view: the members in their order, then the others as they came.
std::vector<const wire::Presence*> Membership::seniority() const {
  std::vector<const wire::Presence*> ranked;
  const HostIds members = ids_of(view());
  for (const wire::Host& host : view().hosts()) {
    if (standing_of(host.id()) == Standing::present) ranked.push_back(presence_of(host.id()));
  }
  HostIds in_attempts;
  for (const wire::View& attempt : own_.attempts()) in_attempts.merge(ids_of(attempt));
  std::map<std::tuple<bool, Clock::time_point, HostId>, const wire::Presence*> others;
  for (const auto& [id, peer] : peers_) {
    if (members.contains(id) || peer.standing != Standing::present || !peer.presence) continue;
    const wire::Presence& other = *peer.presence;
    if (other.host().member().ports().empty() || other.formed().number() != view().number()) continue;
    if (other.is_ready() || in_attempts.contains(id))
      others[{!in_attempts.contains(id), peer.known_since, id}] = &other;
  }
  for (const auto& [order, other] : others) ranked.push_back(other);
  return ranked;
}

// This launcher, and each next one in seniority that hears all before it, if they have a quorum.
std::optional<wire::View> Membership::best_side() const {
  std::vector<const wire::Presence*> voters{&own_};
  HostIds chosen{id()};
  HostIds unheard(own_.unheard().begin(), own_.unheard().end());
  const auto is_chosen = [&](HostId host) { return chosen.contains(host); };
  for (const wire::Presence* other : seniority()) {
    // A host that wants to leave makes room for the one that is to take its state over.
    const auto stays = [](const wire::Presence* voter) { return voter->farewell().empty(); };
    if (other == &own_) continue;
    if (other == nullptr) return std::nullopt;  // A member has yet to be heard, or given up.
    if (stays(other) && std::ranges::count_if(voters, stays) == rules_.most) continue;
    if (unheard.contains(other->host().id()) || std::ranges::any_of(other->unheard(), is_chosen)) continue;
    voters.push_back(other);
    chosen.insert(other->host().id());
    unheard.insert(other->unheard().begin(), other->unheard().end());
  }
  wire::View side;
  HostIds dead;
  for (const wire::Presence* voter : voters) {
    *side.add_hosts() = voter->host();
    dead.insert(voter->dead().begin(), voter->dead().end());
    side.set_number(std::max(side.number(), highest_number(*voter, id()) + 1));
  }
  for (const HostId host : dead) {
    if (!chosen.contains(host)) side.add_dead(host);
  }
  // A voter that has yet to hear of the last view will drop the attempts before it.
  const auto agrees = [&](const wire::Presence* voter) {
    return voter->formed().number() < view().number() || satisfies(side, *voter);
  };
  return std::ranges::all_of(voters, agrees) ? std::optional(side) : std::nullopt;
}

// The first member that can go on; before the first view, whoever serves the first master's address. 0 for none.
HostId Membership::leader() const {
  for (const wire::Host& host : view().hosts()) {
    if (standing_of(host.id()) != Standing::present) continue;
    const wire::Presence* member = presence_of(host.id());
    if (member == nullptr || !member->is_stranded()) return host.id();
  }
  std::set<std::pair<int, HostId>> masters;
  for (const wire::Presence* other : presences()) {
    if (other->has_master() && other->formed().number() == 0 && standing_of(other->host().id()) == Standing::present)
      masters.emplace(other->master(), other->host().id());
  }
  return view().number() > 0 || masters.empty() ? 0 : masters.begin()->second;
}

bool Membership::may_form_now(const wire::View& side, Clock::time_point now) {
  if (view().number() > 0) {
    // When a network comes back, its hosts do so one by one, and a host that is left out loses its state.
    const HostIds hosts = ids_of(side);
    return !last_stranded_ || now - *last_stranded_ >= rules_.timeout ||
           std::ranges::all_of(view().hosts(), [&](const wire::Host& host) {
             return hosts.contains(host.id()) || standing_of(host.id()) == Standing::gone;
           });
  }
  if (side.hosts_size() < rules_.fewest) enough_since_.reset();
  if (side.hosts_size() < rules_.fewest) return false;
  if (!enough_since_) enough_since_ = now;
  return now - start_ >= time_to_be_found &&
         (side.hosts_size() == rules_.most || now - *enough_since_ >= rules_.last_call);
}

void Membership::advance(Clock::time_point now) {
  review_peers(now);
  candidate_.reset();
  if (own_.has_left()) return;
  const std::optional<wire::View> side = is_member() || view().number() == 0 ? best_side() : std::nullopt;
  own_.set_is_stranded(is_member() && own_.is_ready() && !side);
  const auto is_silent = [&](const wire::Host& host) { return standing_of(host.id()) == Standing::silent; };
  if (own_.is_stranded() && std::ranges::any_of(view().hosts(), is_silent)) last_stranded_ = now;
  if (side && leader() == id() && may_form_now(*side, now)) candidate_ = side;
  consider_leaders_attempt(now);
  keep_pledge();
}

void Membership::propose(wire::View view, Clock::time_point now) {
  if (pledged_ && leader_of(*pledged_) == id() && pledged_->number() >= view.number() &&
      ids_of(*pledged_) == ids_of(view) && std::ranges::includes(pledged_->dead(), view.dead())) {
    return;
  }
  if (const wire::View* earlier = attempt_of(id(), own_))
    view.set_number(std::max(view.number(), earlier->number() + 1));
  std::random_device random;
  view.set_job(this->view().number() > 0 ? this->view().job() : std::uniform_int_distribution<uint64_t>(1)(random));
  pledge(view, now);
  advance(now);
}

void Membership::pledge(const wire::View& attempt, Clock::time_point now) {
  list_attempt(attempt);
  pledged_ = attempt;
  pledge_time_ = std::max(now, Clock::time_point(Clock::duration(last_stamp_ + 1)));
}

void Membership::consider_leaders_attempt(Clock::time_point now) {
  const HostId chosen = leader();
  const wire::Presence* leading = chosen != id() ? presence_of(chosen) : nullptr;
  const wire::View* attempt = leading != nullptr ? attempt_of(chosen, *leading) : nullptr;
  if (attempt == nullptr || attempt->number() <= highest_number(own_, chosen)) return;
  if (pledged_ && pledged_->number() >= attempt->number()) return;
  if (ids_of(*attempt).contains(id()) && satisfies(*attempt, own_)) pledge(*attempt, now);
}

void Membership::keep_pledge() {
  if (!pledged_) return;
  const wire::View attempt = *pledged_;
  const HostIds hosts = ids_of(attempt);
  const auto could_vouch_in_ignorance = [&](const auto& entry) {
    const Peer& peer = entry.second;
    return !hosts.contains(entry.first) && peer.standing == Standing::present && peer.presence &&
           !(peer.echoed && *peer.echoed >= pledge_time_);
  };
  const auto has_accepted = [&](HostId host) {
    const wire::Presence* voter = presence_of(host);
    return voter != nullptr && voter->accepted_number() == attempt.number() &&
           voter->accepted_leader() == leader_of(attempt);
  };
  if (!has_accepted(id()) && std::ranges::any_of(peers_, could_vouch_in_ignorance)) return;
  own_.set_accepted_number(attempt.number());
  own_.set_accepted_leader(leader_of(attempt));
  if (leader_of(attempt) != id() || !std::ranges::all_of(hosts, has_accepted)) return;
  adopt_formed(attempt);
  candidate_.reset();
}

Clock::time_point Membership::lease_end(Clock::time_point now) const {
  if (!is_member() || own_.has_left()) return {};
  Clock::time_point oldest = now;
  for (const wire::Host& host : view().hosts()) {
    const auto peer = peers_.find(host.id());
    if (host.id() == id() || (peer != peers_.end() && peer->second.is_vouched_dead)) continue;
    if (peer == peers_.end() || !peer->second.echoed) return {};
    oldest = std::min(oldest, peer->second.echoed.value_or(now));
  }
  return later(oldest, rules_.timeout);
}

Standing Membership::standing_of(HostId host) const {
  if (host == id()) return own_.has_left() ? Standing::gone : Standing::present;
  return peers_.contains(host) ? peers_.at(host).standing : Standing::present;
}

const wire::Presence* Membership::presence_of(HostId host) const {
  if (host == id()) return &own_;
  const auto entry = peers_.find(host);
  if (entry == peers_.end()) return nullptr;
  const std::optional<wire::Presence>& presence = entry->second.presence;
  return presence ? &*presence : nullptr;
}

std::vector<const wire::Presence*> Membership::presences() const {
  std::vector<const wire::Presence*> all{&own_};
  for (const auto& [id, peer] : peers_) {
    if (const wire::Presence* presence = presence_of(id)) all.push_back(presence);
  }
  return all;
}

std::vector<wire::Host> Membership::wanted_peers() const {
  std::vector<wire::Host> hosts;
  for (const auto& [id, peer] : peers_) {
    if (peer.standing != Standing::gone) hosts.push_back(peer.host);
  }
  return hosts;
}

bool Membership::has_been_heard_since(Clock::time_point time) const {
  return std::ranges::all_of(peers_, [&](const auto& entry) {
    const Peer& peer = entry.second;
    return peer.standing != Standing::present || (peer.echoed && *peer.echoed >= time);
  });
}

}  // namespace paddle_dp::launcher
