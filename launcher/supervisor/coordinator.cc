#include "launcher/supervisor/coordinator.h"

#include <algorithm>
#include <csignal>

#include "collectives/rendezvous/proof.h"
#include "launcher/plan/placement.h"
#include "launcher/status/table.h"
#include "launcher/supervisor/introduction.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {

Seconds failure_grace(const Options& options) { return Seconds(options.grace_period.value_or(3)); }
Seconds interruption_grace(const Options& options) { return Seconds(options.grace_period.value_or(30)); }

Coordinator::Coordinator(Options options, Cluster cluster, std::string secret)
    : options_(std::move(options)),
      cluster_(std::move(cluster)),
      secret_(std::move(secret)),
      join_deadline_(from_now(Seconds(options_.join_timeout))) {}

void Coordinator::require_same_job(const wire::Member& member) const {
  require<Error>(member.job_id() == options_.job_id, "it runs the job '{}', not '{}'", options_.job_id,
                 member.job_id());
}

int Coordinator::admit(const wire::Member& member) {
  require_same_job(member);
  const std::lock_guard lock(mutex_);
  require<Error>(attempt_ == 0, "its job already has all its {} launchers", cluster_.launchers);
  if (const auto conflict = find_conflict(member, arrivals_, cluster_); conflict && !verdict_) {
    verdict_ = make_verdict(1, *conflict);
  }
  const int id = next_id_++;
  arrivals_[id] = member;
  launchers_[id].last_heard = Clock::now();
  join_deadline_ = std::min(join_deadline_, from_now(Seconds(member.join_timeout_seconds())));
  if (!verdict_ && std::ssize(arrivals_) == cluster_.launchers) {
    place_launchers();
    start_attempt();
  }
  return id;
}

void Coordinator::place_launchers() {
  // A launcher on this host may reach the master over loopback, which is no address to give to the others.
  const auto remote = std::ranges::find_if(
      arrivals_, [](const auto& arrival) { return !rendezvous::is_loopback(arrival.second.address()); });
  if (remote != arrivals_.end()) {
    const std::string own_address = rendezvous::address_towards(remote->second.address());
    for (auto& [id, member] : arrivals_) {
      if (rendezvous::is_loopback(member.address())) member.set_address(own_address);
    }
  }
  const std::vector<int> order = order_arrivals(arrivals_, options_.sort_ip && !cluster_.is_task);
  std::vector<wire::Member> members;
  members.reserve(order.size());
  for (const int id : order) members.push_back(arrivals_.at(id));
  const std::vector<wire::Placement> placements = place(members);
  for (size_t i = 0; i < order.size(); ++i) launchers_.at(order[i]).placement = placements[i];
}

void Coordinator::start_attempt() {
  ++attempt_;
  busy_launchers_ = cluster_.launchers;
  signals_.clear();
  post_mortem_ = {};
  first_failure_ = kill_time_ = std::nullopt;
  for (auto& [id, launcher] : launchers_) launcher.signals_sent = 0;
  token_salt_ = rendezvous::random_token();
  rendezvous_ =
      std::make_unique<rendezvous::Server>(launchers_.begin()->second.placement.size(),
                                           rank_token(secret_, token_salt_), Endpoint{listening_address(cluster_), 0});
}

wire::Orders Coordinator::report(int id, const wire::Report& report) {
  const std::lock_guard lock(mutex_);
  Launcher& launcher = launchers_.at(id);
  launcher.last_heard = Clock::now();
  for (const int signal : report.signals()) take_signal(signal, launcher.stop_requests);
  if (attempt_ > 0 && report.attempt() == attempt_) {
    for (const wire::RankEnd& end : report.ends()) take_end(end, id);
    if (!report.states().empty()) {
      launcher.states = {report.states().begin(), report.states().end()};
      launcher.states_time = Clock::now();
    }
    if (report.idle() && std::exchange(launcher.idle_after, attempt_) < attempt_) --busy_launchers_;
  }
  advance();

  wire::Orders orders;
  orders.set_attempt(attempt_);
  orders.set_master_name(host_name_);
  if (verdict_) {
    *orders.mutable_verdict() = *verdict_;
  } else if (report.attempt() < attempt_) {
    *orders.mutable_placement() = launcher.placement;
    orders.mutable_placement()->set_rendezvous_port(rendezvous_->port());
    orders.mutable_placement()->set_token_salt(token_salt_);
    orders.mutable_placement()->set_snapshot_every(options_.max_restart > 0 ? options_.snapshot_every : 0);
    orders.set_restart_reason(restart_reason_);
  } else {
    while (launcher.signals_sent < signals_.size()) orders.add_signals(signals_[launcher.signals_sent++]);
  }
  return orders;
}

void Coordinator::take_signal(int signal, int& stop_requests) {
  if (verdict_) return;
  if (!stops_the_job(signal)) {
    // A scheduler signals every launcher, and the ranks should get it once.
    const auto [last, is_first] = signal_times_.emplace(signal, Clock::now());
    if (!is_first && cluster_.launchers > 1 && Clock::now() - last->second < Seconds(1)) return;
    last->second = Clock::now();
    signals_.push_back(signal);
  } else if (attempt_ == 0) {
    interruption_ = signal;
    verdict_ = make_verdict(128 + signal, fmt::format("stopped by {} before the ranks started", signal_name(signal)));
  } else if (++stop_requests > 1) {
    kill_time_ = Clock::now();
  } else if (interruption_ == 0) {
    interruption_ = signal;
    interrupted_first_ = post_mortem_.empty();
    if (!kill_time_) stop_ranks(signal, interruption_grace(options_));
  }
}

void Coordinator::take_end(const wire::RankEnd& end, int id) {
  rendezvous_->rank_ended(end.rank());
  if (end.wait_status() == 0) return;
  post_mortem_.add_failure(end, arrivals_.at(id).host_name(), Clock::now());
  if (!first_failure_) first_failure_ = Clock::now();
}

void Coordinator::disconnect(int id) {
  const std::lock_guard lock(mutex_);
  launchers_.at(id).connected = false;
  disconnected_.notify_all();
  if (verdict_) return;
  if (attempt_ > 0) return lose(id, "its launcher died or the connection broke");
  // It may be started again before the deadline.
  arrivals_.erase(id);
  launchers_.erase(id);
}

void Coordinator::lose(int id, const std::string& how) {
  Launcher& launcher = launchers_.at(id);
  if (std::exchange(launcher.lost, true)) return;
  if (std::exchange(launcher.idle_after, attempt_) < attempt_) --busy_launchers_;
  const wire::Member& member = arrivals_.at(id);
  post_mortem_.add_lost_host(fmt::format("lost host {} (node {}, {}): {}", member.host_name(),
                                         launcher.placement.node(), member.address(), how),
                             launcher.last_heard);
  if (!first_failure_) first_failure_ = Clock::now();
}

void Coordinator::stop_ranks(int signal, Seconds grace) {
  // A rank that is suspended acts on a signal only once it continues.
  signals_.insert(signals_.end(), {signal, SIGCONT});
  kill_time_ = from_now(grace);
}

// Does what has become due.
void Coordinator::advance() {
  if (verdict_) return;
  const Clock::time_point now = Clock::now();
  if (attempt_ == 0) {
    if (now >= join_deadline_)
      verdict_ = make_verdict(1, "by the join timeout, " + name_absentees(arrivals_, cluster_, options_));
    return;
  }
  if (now >= next_roll_call_ && (cluster_.launchers > 1 || cluster_.is_task)) {
    next_roll_call_ = from_now(Seconds(0.1));
    for (const auto& [id, launcher] : launchers_) {
      if (now - launcher.last_heard <= Seconds(options_.host_timeout)) continue;
      lose(id, fmt::format("nothing heard from it for {} s", options_.host_timeout));
    }
  }
  if (first_failure_ && !kill_time_ && now - *first_failure_ >= post_mortem_.settling_time()) {
    stop_ranks(SIGTERM, failure_grace(options_));
  }
  if (kill_time_ && now >= *kill_time_) {
    signals_.push_back(SIGKILL);
    kill_time_ = Clock::time_point::max();
  }
  if (busy_launchers_ == 0) conclude();
}

void Coordinator::conclude() {
  if (interrupted_first_) {
    const bool killed = kill_time_ == Clock::time_point::max();
    verdict_ = make_verdict(128 + interruption_, fmt::format("stopped by {}{}", signal_name(interruption_),
                                                             killed ? "; the ranks that still ran were killed" : ""));
  } else if (post_mortem_.empty()) {
    verdict_ = make_verdict(0, "");
  } else if (attempt_ > options_.max_restart || interruption_ != 0 || post_mortem_.lost_a_host()) {
    verdict_ = post_mortem_.verdict();
  } else {
    restart_reason_ = post_mortem_.verdict().text();
    start_attempt();
  }
}

std::optional<wire::Verdict> Coordinator::oversee(const std::vector<int>& signals) {
  const std::lock_guard lock(mutex_);
  for (const int signal : signals) take_signal(signal, own_stop_requests_);
  advance();
  return verdict_;
}

bool Coordinator::has_started() {
  const std::lock_guard lock(mutex_);
  return attempt_ > 0;
}

std::string Coordinator::absentees() {
  const std::lock_guard lock(mutex_);
  return name_absentees(arrivals_, cluster_, options_);
}

std::string Coordinator::status() {
  const std::lock_guard lock(mutex_);
  const std::string title = fmt::format("job '{}' ({}), led by pid {} on {}\n", options_.job_id,
                                        shell_line({options_.program.front()}), getpid(), host_name_);
  if (attempt_ == 0) return title + "so far " + name_absentees(arrivals_, cluster_, options_) + '\n';
  std::vector<RankRow> rows;
  for (const auto& [id, launcher] : launchers_) {
    const Seconds age =
        launcher.idle_after == attempt_ && !launcher.lost ? Seconds(0) : Clock::now() - launcher.states_time;
    for (const wire::RankState& state : launcher.states) rows.push_back({state, arrivals_.at(id).host_name(), age});
  }
  std::ranges::sort(rows, {}, [](const RankRow& row) { return row.state.rank(); });
  return title + status_table(rows);
}

bool Coordinator::may_restart() {
  const std::lock_guard lock(mutex_);
  return !post_mortem_.empty() && interruption_ == 0;
}

void Coordinator::await_farewells() {
  std::unique_lock lock(mutex_);
  disconnected_.wait_for(lock, Seconds(options_.host_timeout), [&] {
    return !verdict_ || std::ranges::none_of(
                            launchers_, [](const auto& entry) { return entry.second.connected && !entry.second.lost; });
  });
}

}  // namespace paddle_dp::launcher
