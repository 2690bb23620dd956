#include "launcher/elastic/elastic_supervisor.h"

#include <algorithm>
#include <csignal>
#include <deque>

#include <fmt/format.h>

#include "launcher/elastic/chronicle.h"
#include "launcher/elastic/generation.h"
#include "launcher/elastic/mesh.h"
#include "launcher/status/inquiry.h"
#include "launcher/supervisor/coordinator.h"

namespace paddle_dp::launcher {
namespace {

// A host is left out once it has been the cause of so many restarts within that time.
constexpr size_t most_strikes = 3;
constexpr Seconds strikes_last{600};
// Shorter waits are part of any start or change.
constexpr Seconds untold_wait{0.5};

class ElasticSupervisor {
 public:
  ElasticSupervisor(const Plan& plan, Signals& signals) : plan_(plan), signals_(signals), host_(plan) {}
  int run();

 private:
  struct Leave {
    int status;
    /// It follows the host's name.
    std::string farewell;
    Clock::time_point deadline;
  };

  void step(Mesh& mesh);
  void take_signal(int signal);
  void leave(int status, const std::string& farewell, Seconds grace);
  void decide(Membership& membership);
  void publish(Membership& membership) const;
  void follow_view(const Membership& membership);
  void note_cost(const Membership& membership);
  void take_part(Membership& membership);
  void count_strike(const Membership& membership, const Survey& survey);
  void add_strike(const std::string& fault, int other_hosts);
  bool may_go(const Membership& membership, const Survey& survey) const;
  void watch_the_wait(const Membership& membership);
  void end_job(const wire::Verdict& verdict, int interruption = 0);
  void end_alone(int status, const std::string& text);

  const Plan& plan_;
  const Options& options_ = plan_.options;
  Signals& signals_;
  LocalHost host_;
  RestartNotices& notices_ = host_.restart_memory().notices();
  std::optional<Generation> generation_;

  /// Other threads read it too, so it changes only while the mesh is consulted.
  Chronicle chronicle_{plan_.cluster.fewest};
  Words to_tell_;
  int expulsions_ = 0;
  bool is_member_ = false, is_growing_ = false, is_changing_ = false, has_counted_strike_ = false;
  /// Whether it has been in a generation that has committed a step, or has begun the training.
  bool has_trained_ = false;
  bool has_been_spare_ = false, has_told_of_wait_ = false;
  std::deque<Clock::time_point> strikes_;
  Clock::time_point waiting_since_ = Clock::now();
  std::string awaited_;

  std::optional<Leave> leave_;
  /// The job's, or else only this launcher's.
  std::optional<wire::Verdict> verdict_;
  bool verdict_is_of_job_ = false;
  int interruption_ = 0;
  bool was_signalled_ = false;
  std::optional<Clock::time_point> farewell_time_;
  bool is_done_ = false;
};

int ElasticSupervisor::run() {
  const auto [own, failure] = host_.await_own_address(signals_);
  if (failure) {
    host_.tell(failure->text());
    return failure->status();
  }
  const auto renew_lease = [this](const Membership& membership) {
    const bool is_current = membership.view().number() == notices_.generation;
    notices_.lease_end = is_current ? membership.lease_end(Clock::now()) : Clock::time_point();
  };
  Mesh mesh(options_, plan_.cluster, {host_.introduce(own.address), own.is_guess, host_.secret(), renew_lease});
  const auto status = offer_status(options_, [&] {
    std::string text;
    mesh.consult([&](Membership& membership) {
      text = elastic_status(membership, options_, plan_.cluster) + chronicle_.text();
    });
    return text;
  });
  while (!is_done_) step(mesh);
  const wire::Verdict verdict = verdict_.value_or(wire::Verdict());
  if (verdict_is_of_job_ && verdict.status() == 0 && !is_member_) host_.tell("the job has finished without this host");
  // The launcher that has started this one speaks for the job.
  const bool is_started = !options_.ticket.empty();
  if (!verdict.text().empty() && !(is_started && verdict_is_of_job_)) host_.tell(verdict.text());
  return is_started ? 0 : verdict.status();
}

void ElasticSupervisor::step(Mesh& mesh) {
  std::vector<pollfd> events;
  if (generation_) generation_->watch(events);
  events.insert(events.end(), {{signals_.descriptor(), POLLIN}, {mesh.descriptor(), POLLIN}});
  poll(events.data(), events.size(), is_changing_ || verdict_ ? 5 : 100);
  if (generation_) generation_->collect(events.data());
  for (const int signal : signals_.take()) take_signal(signal);
  if (const std::string refusal = mesh.refusal(); !refusal.empty() && !generation_) end_alone(1, refusal);

  mesh.consult([this](Membership& membership) { decide(membership); });
  for (const std::string& message : std::exchange(to_tell_, {})) host_.tell(message);
  if (!generation_ || generation_->run().has_started()) return;
  generation_->start_if_due(leave_.has_value());
  mesh.consult([this](Membership& membership) { publish(membership); });
}

void ElasticSupervisor::take_signal(int signal) {
  if (!stops_the_job(signal)) {
    if (generation_) generation_->pass_on(signal);
  } else if (std::exchange(was_signalled_, true) || verdict_) {
    if (generation_) generation_->stop(SIGKILL, Seconds(0));
    if (leave_) leave_->deadline = Clock::now();
  } else if (signal == SIGTERM || signal == SIGHUP || !is_member_) {
    leave(128 + signal, "is leaving after " + signal_name(signal), interruption_grace(options_));
  } else {
    end_job(make_verdict(128 + signal, "stopped by " + signal_name(signal)), signal);
  }
}

void ElasticSupervisor::leave(int status, const std::string& farewell, Seconds grace) {
  const Clock::time_point deadline = from_now(grace);
  if (!leave_ || deadline < leave_->deadline) leave_ = {status, farewell, deadline};
}

void ElasticSupervisor::end_job(const wire::Verdict& verdict, int interruption) {
  if (verdict_) return;
  verdict_ = verdict;
  verdict_is_of_job_ = true;
  interruption_ = interruption;
}

void ElasticSupervisor::end_alone(int status, const std::string& text) {
  if (!verdict_) verdict_ = make_verdict(status, text);
}

void ElasticSupervisor::publish(Membership& membership) const {
  wire::Presence& own = membership.own();
  if (generation_) *own.mutable_run() = generation_->run();
  own.set_is_growing(is_growing_);
  own.set_ticket(options_.ticket);
  if (leave_) own.set_farewell(leave_->farewell);
  if (verdict_ && verdict_is_of_job_) {
    *own.mutable_verdict() = *verdict_;
    own.set_interruption(interruption_);
  }
  // A host that has left no longer counts as one that may still be writing.
  const bool is_quiet = !generation_ || !generation_->is_running() || generation_->is_stuck();
  if (verdict_ && is_quiet) own.set_has_left(true);
}

void ElasticSupervisor::decide(Membership& membership) {
  if (const wire::Presence* judge = judge_of(membership)) end_job(judge->verdict(), judge->interruption());
  for (const wire::Presence* other : membership.presences()) {
    if (!options_.ticket.empty() && std::ranges::count(other->dismissed(), options_.ticket) > 0)
      leave(0, "is leaving, as the launcher that has started it asks", interruption_grace(options_));
  }
  if (generation_ && (generation_->was_terminated() ||
                      (generation_->is_running() && notices_.is_leaving && !generation_->run().is_stopping())))
    leave(128 + SIGTERM, "is leaving, as a rank has got SIGTERM", interruption_grace(options_));
  if (generation_ && generation_->is_stuck()) leave(1, "is left out, as its ranks cannot be killed", Seconds(0));

  publish(membership);
  if (!verdict_) follow_view(membership);
  publish(membership);
  if (!verdict_) take_part(membership);
  if (!verdict_) watch_the_wait(membership);
  if (verdict_ && generation_) {
    generation_->stop(interruption_ != 0 ? interruption_ : SIGTERM,
                      interruption_ != 0 ? interruption_grace(options_) : failure_grace(options_));
  }
  publish(membership);
  if (!membership.own().has_left()) return;
  if (!farewell_time_) farewell_time_ = Clock::now();
  is_done_ = membership.has_been_heard_since(*farewell_time_);
}

void ElasticSupervisor::follow_view(const Membership& membership) {
  const wire::View& view = membership.view();
  note_cost(membership);
  is_member_ = membership.is_member();
  const bool is_known =
      generation_ && generation_->view().job() == view.job() && generation_->view().number() == view.number();
  if (is_known || view.number() == 0) return;
  if (generation_ && generation_->is_running()) return generation_->stop(SIGKILL, Seconds(0));
  if (expulsions_ != membership.expulsions()) {
    expulsions_ = membership.expulsions();
    host_.restart_memory().forget_snapshots();
    to_tell_.emplace_back("the job has gone on without this host, which drops its state and asks to join again");
    add_strike("it fell silent", view.hosts_size());
  }
  generation_.emplace(host_, view, membership.id(), has_trained_);
  is_growing_ = has_counted_strike_ = false;
  const std::string announcement = chronicle_.add(view);
  if (is_member_ && options_.ticket.empty()) to_tell_.push_back(announcement);
  note_cost(membership);
  if (!is_member_ && view.hosts_size() >= plan_.cluster.launchers && !std::exchange(has_been_spare_, true))
    to_tell_.emplace_back("the job has all the hosts that it takes, so this one waits as a spare");
  if (std::ranges::count(view.left_out(), membership.id()) > 0)
    leave(1, "is left out, as the job has failed to start with it", Seconds(0));
}

void ElasticSupervisor::note_cost(const Membership& membership) {
  std::string message = chronicle_.add_cost(membership);
  if (!message.empty() && is_member_ && options_.ticket.empty()) to_tell_.push_back(std::move(message));
}

void ElasticSupervisor::take_part(Membership& membership) {
  const Survey survey(membership);
  const bool is_current = generation_ && is_member_ && generation_->view().number() == membership.view().number();
  const std::optional<wire::View>& candidate = membership.candidate();
  if (is_current) {
    if (membership.view().has_verdict() && survey.all_ended) return end_job(membership.view().verdict());
    if (survey.all_succeeded) return end_job(make_verdict(0, ""));
    is_growing_ |= candidate && !std::ranges::includes(ids_of(membership.view()), ids_of(*candidate));
    is_changing_ = survey.wants_change || generation_->only_saves();
    is_changing_ &= generation_->is_running();
    generation_->oversee(survey, leave_.has_value(), is_growing_);
    count_strike(membership, survey);
  } else if (generation_ && !is_member_ && membership.view().number() > 0) {
    generation_->look_on(survey);
  }
  if (leave_ && may_go(membership, survey)) {
    const bool is_last = is_member_ && survey.all_leave && survey.keeping.hands_over() && !notices_.may_leave;
    const char* state =
        notices_.has_checkpoint_folder ? "; run it again to go on from its checkpoint" : ", and its state is gone";
    return end_alone(leave_->status,
                     fmt::format("this host {}{}{}", leave_->farewell,
                                 is_last ? ". No host stays, so the job ends" : "", is_last ? state : ""));
  }
  publish(membership);
  if (!is_current && membership.view().number() > 0) return;

  const Failures none;
  const auto next = decide_succession(membership, Survey(membership), is_current ? generation_->failures() : none,
                                      options_, plan_.cluster.fewest);
  if (const auto* verdict = std::get_if<wire::Verdict>(&next)) end_job(*verdict);
  if (const auto* view = std::get_if<wire::View>(&next)) membership.propose(*view, Clock::now());
}

void ElasticSupervisor::count_strike(const Membership& membership, const Survey& survey) {
  if (!generation_) return;
  has_trained_ |= generation_->run().has_resumed();
  if (!generation_->run().has_ended() || std::exchange(has_counted_strike_, true)) return;
  const PostMortem& post_mortem = generation_->failures().post_mortem();
  if (generation_->failures().host_of_cause() == membership.id() && !post_mortem.cause_is_pending() &&
      is_fault_of_host(*post_mortem.cause()) && survey.losses.empty()) {
    add_strike(post_mortem.verdict().text(), membership.view().hosts_size() - 1);
  }
}

void ElasticSupervisor::add_strike(const std::string& fault, int other_hosts) {
  strikes_.push_back(Clock::now());
  while (Clock::now() - strikes_.front() > strikes_last) strikes_.pop_front();
  if (strikes_.size() < most_strikes || other_hosts < plan_.cluster.fewest) return;
  leave(1, fmt::format("is left out after {} faults, the last of which: {}", strikes_.size(), headline_of(fault)),
        Seconds(0));
}

// A host that holds state goes only once its ranks have handed that to a host that stays, if there is one.
bool ElasticSupervisor::may_go(const Membership& membership, const Survey& survey) const {
  if (!leave_ || Clock::now() >= leave_->deadline || !is_member_ || membership.own().is_stranded()) return true;
  if (!generation_ || !generation_->run().has_ended() || generation_->run().has_succeeded()) return false;
  const bool all_have_parked = generation_->run().is_parked() && survey.all_parked;
  return !survey.keeping.hands_over() ||
         (all_have_parked &&
          (notices_.may_leave || (survey.all_leave && notices_.has_saved && survey.waiting.empty())));
}

void ElasticSupervisor::watch_the_wait(const Membership& membership) {
  const Wait wait = wait_of(membership, plan_.cluster);
  const Seconds limit(wait.is_hopeless ? options_.host_timeout : options_.join_timeout);
  if (awaited_.empty() && generation_) waiting_since_ = Clock::now();
  if (std::exchange(awaited_, wait.reason) != wait.reason) has_told_of_wait_ = false;
  if (wait.is_news && Clock::now() - waiting_since_ >= untold_wait && !std::exchange(has_told_of_wait_, true))
    to_tell_.push_back(fmt::format("{}; waiting for up to {} s", wait.reason, limit.count()));
  if (!wait.reason.empty() && Clock::now() - waiting_since_ >= limit)
    end_alone(1, fmt::format("after {} s, {}", limit.count(), wait.reason));
}

}  // namespace

int supervise_elastic(const Plan& plan, Signals& signals) { return ElasticSupervisor(plan, signals).run(); }

}  // namespace paddle_dp::launcher
