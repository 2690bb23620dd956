#include "launcher/elastic/generation.h"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "launcher/supervisor/coordinator.h"
#include "launcher/supervisor/introduction.h"

namespace paddle_dp::launcher {

Generation::Generation(LocalHost& host, const wire::View& view, HostId own_id, bool has_trained)
    : host_(host),
      notices_(host.restart_memory().notices()),
      view_(view),
      place_(static_cast<int>(std::ranges::find(view.hosts(), own_id, &wire::Host::id) - view.hosts().begin())) {
  run_.set_view(view.number());
  run_.set_is_untried(!has_trained && view.keeping().step() > 0);
  run_.set_has_ended(place_ == view.hosts_size());
  *run_.mutable_keeping() = view.keeping();
}

void Generation::watch(std::vector<pollfd>& events) const {
  if (ranks_) ranks_->watch(events);
}

void Generation::collect(const pollfd* events) {
  if (!ranks_) return;
  wire::Report news = ranks_->collect(events);
  run_.mutable_ends()->MergeFrom(news.ends());
  if (!news.states().empty()) *run_.mutable_states() = news.states();
  run_.set_is_parked(notices_.parked == notices_.local_size);
  run_.set_has_checkpoint_folder(notices_.has_checkpoint_folder);
  run_.set_state_is_lost(notices_.state_is_lost);
  const double stall = notices_.stall_seconds;
  if (stall > 0) run_.set_cost(fmt::format("{} step(s) and {:.2f} s", notices_.lost_steps.load(), stall));
  run_.set_has_resumed(stall > 0 || view_.keeping().step() == 0);
  run_.mutable_keeping()->set_hands_over(notices_.hands_over);
  run_.mutable_keeping()->set_run(notices_.kept_run);
  run_.mutable_keeping()->set_step(notices_.kept_step);
  kill_if_due();
  if (!ranks_->finished()) return;
  run_.set_has_ended(true);
  run_.set_has_succeeded(std::ranges::all_of(
      run_.ends(), [](const wire::RankEnd& end) { return end.wait_status() == 0 && !end.stopped(); }));
}

void Generation::oversee(const Survey& survey, bool is_leaving, bool is_growing) {
  failures_.note(survey);
  for (const auto& [host, run] : survey.runs) {
    for (const wire::RankEnd& end : run->ends()) {
      if (rendezvous_ && ended_ranks_.insert(end.rank()).second) rendezvous_->rank_ended(end.rank());
    }
  }
  const Options& options = host_.plan().options;
  const bool hands_over = survey.keeping.hands_over();
  if (!survey.losses.empty() && !run_.is_stopping()) run_.set_loss(survey.losses.front());
  if (!hands_over && (survey.wants_change || only_saves())) {
    stop(SIGTERM, interruption_grace(options));
  } else if (survey.is_broken || survey.all_parked || failures_.have_settled(hands_over)) {
    stop(SIGTERM, failure_grace(options));
  } else if (ranks_) {
    if (is_leaving) notices_.is_leaving = true;
    if (is_growing) notices_.wants_change = true;
  } else if (place_ == 0) {
    start_at_port_ = 0;
  } else if (!survey.runs.empty() && survey.runs[0].second->rendezvous_port() != 0) {
    start_at_port_ = survey.runs[0].second->rendezvous_port();
  }
}

void Generation::start_if_due(bool is_leaving) {
  if (!start_at_port_ || ranks_ || run_.has_ended()) return;
  std::vector<wire::Member> members;
  members.reserve(view_.hosts_size());
  for (const wire::Host& host : view_.hosts()) members.push_back(host.member());
  wire::Placement placement = place(members).at(place_);
  if (place_ == 0) {
    rendezvous_ = std::make_unique<rendezvous::Server>(placement.size(), rank_token(host_.secret(), view_.token_salt()),
                                                       Endpoint{listening_address(host_.plan().cluster), 0});
    run_.set_rendezvous_port(rendezvous_->port());
  }
  const Cluster& cluster = host_.plan().cluster;
  placement.set_rendezvous_host(rendezvous::is_loopback(cluster.master.host) ? cluster.master.host
                                                                             : members[0].address());
  placement.set_rendezvous_port(place_ == 0 ? run_.rendezvous_port() : *start_at_port_);
  placement.set_token_salt(view_.token_salt());
  placement.set_snapshot_every(host_.plan().options.snapshot_every);

  const Attempt attempt = host_.prepare(placement, view_.number(), view_.restarts(), view_.cause());
  notices_.job = view_.job();
  notices_.hands_over = view_.keeping().hands_over();
  notices_.kept_run = view_.keeping().run();
  notices_.kept_step = view_.keeping().step();
  notices_.is_leaving = is_leaving;
  notices_.wants_change = notices_.wants_checkpoint = only_saves();
  ranks_.emplace(host_.plan(), attempt, host_.program());
  run_.set_has_started(true);
}

void Generation::stop(int signal, Seconds grace) {
  run_.set_is_stopping(true);
  if (!ranks_) return run_.set_has_ended(true);
  if (std::exchange(stop_signal_, signal) != signal && !(signal == SIGTERM && notices_.hands_over)) {
    ranks_->signal(signal);
    ranks_->signal(SIGCONT);  // A rank that is suspended acts on a signal only once it continues.
  }
  if (!kill_time_ || signal == SIGKILL)
    kill_time_ = std::min(kill_time_.value_or(Clock::time_point::max()), from_now(grace));
  kill_if_due();
}

void Generation::kill_if_due() {
  if (!kill_time_ || !ranks_ || ranks_->finished()) return;
  if (stop_signal_ == SIGTERM && notices_.hands_over) kill_time_ = std::min(*kill_time_, Clock::now());
  if (Clock::now() >= *kill_time_) ranks_->signal(SIGKILL);
}

bool Generation::was_terminated() const {
  return std::ranges::any_of(run_.ends(), [](const wire::RankEnd& end) {
    return !end.stopped() && shell_status(end.wait_status()) == 128 + SIGTERM;
  });
}

bool Generation::is_stuck() const {
  constexpr Seconds time_to_free_memory{60};
  return is_running() && kill_time_ && Clock::now() - *kill_time_ > time_to_free_memory;
}

void Generation::pass_on(int signal) {
  if (ranks_) ranks_->signal(signal);
}

}  // namespace paddle_dp::launcher
