#include "launcher/elastic/succession.h"

#include <sys/wait.h>

#include <algorithm>

#include <fmt/format.h>

#include "collectives/rendezvous/proof.h"

namespace paddle_dp::launcher {
namespace {

bool have_all_ended(const Membership& membership, const wire::View& next) {
  const HostIds members = ids_of(membership.view());
  return std::ranges::all_of(next.hosts(), [&](const wire::Host& host) {
    const wire::Run& run = membership.presence_of(host.id())->run();
    return !members.contains(host.id()) || (run.view() == membership.view().number() && run.has_ended());
  });
}

// What has happened to the hosts, as the leader or any other member has seen it.
Words changes_of_hosts(const Membership& membership, const Survey& survey, const wire::View& next) {
  Words changes = survey.losses;
  for (const auto& [host, run] : survey.runs) {
    if (changes.empty() && !run->loss().empty()) changes.push_back(run->loss());
  }
  append(changes, survey.farewells);
  const HostIds members = ids_of(membership.view());
  for (const wire::Host& host : next.hosts()) {
    if (!members.contains(host.id()) && !members.empty()) changes.push_back(name_host(host) + " has joined");
  }
  return changes;
}

// A host that is lost, shutting down or left out explains the failures around it.
bool is_to_be_charged(const Survey& survey) {
  const auto has_lost_one = [](const auto& entry) { return !entry.second->loss().empty(); };
  return survey.losses.empty() && std::ranges::none_of(survey.runs, has_lost_one) && survey.farewells.empty();
}

// A job that has run without some hosts, and fails with them before its next step, blames them: they may lack a file,
// or have other flags.
std::vector<HostId> newcomers_to_blame(const Survey& survey, const wire::RankEnd& cause) {
  std::vector<HostId> newcomers;
  for (const auto& [host, run] : survey.runs) {
    if (run->is_untried()) newcomers.push_back(host->id());
  }
  if (survey.has_resumed || is_fault_of_host(cause) || newcomers.size() == survey.runs.size()) newcomers.clear();
  return newcomers;
}

// Puts a rank's failure into `next`: whom that leaves out, how much of the budget is spent, or how the job ends.
// Returns the account of it.
std::string judge_failure(const Survey& survey, const PostMortem& post_mortem, const wire::View& last, int budget,
                          bool is_free, wire::View& next) {
  const wire::RankEnd& cause = *post_mortem.cause();
  const wire::Verdict verdict = post_mortem.verdict();
  for (const HostId newcomer : newcomers_to_blame(survey, cause)) next.add_left_out(newcomer);
  if (is_free || !next.left_out().empty()) return verdict.text();
  const bool is_by_chance = is_fault_of_host(cause) || post_mortem.cause_is_pending();
  next.set_failures(is_by_chance && survey.step > last.failed_step() ? 1 : last.failures() + 1);
  next.set_failed_step(std::max(last.failed_step(), survey.step));
  std::string account =
      fmt::format("{}\n  That is failure {}, and --max_restart is {}", verdict.text(), next.failures(), budget);
  if (next.failures() > budget) *next.mutable_verdict() = make_verdict(verdict.status(), account);
  return account;
}

}  // namespace

bool is_fault_of_host(const wire::RankEnd& end) {
  const int signal = WIFSIGNALED(end.wait_status()) ? WTERMSIG(end.wait_status()) : 0;
  return end.blames_card() || signal == SIGKILL || signal == SIGBUS || signal == SIGILL;
}

void Failures::note(const Survey& survey) {
  for (const auto& [host, run] : survey.runs) {
    for (const wire::RankEnd& end : run->ends()) {
      if (end.wait_status() == 0 || end.stopped() || !host_of_rank_.emplace(end.rank(), host->id()).second) continue;
      if (post_mortem_.empty()) first_ = Clock::now();
      post_mortem_.add_failure(end, host->member().host_name(), Clock::now());
    }
  }
}

// A program that hands over is built on this library, whose ranks say for certain whether they only follow.
bool Failures::have_settled(bool hands_over) const {
  return !post_mortem_.empty() &&
         ((hands_over && !post_mortem_.cause_is_pending()) || Clock::now() - first_ >= post_mortem_.settling_time());
}

HostId Failures::host_of_cause() const {
  const wire::RankEnd* cause = post_mortem_.cause();
  return cause != nullptr ? host_of_rank_.at(cause->rank()) : 0;
}

std::variant<std::monostate, wire::View, wire::Verdict> decide_succession(const Membership& membership,
                                                                          const Survey& survey,
                                                                          const Failures& failures,
                                                                          const Options& options, int fewest) {
  const std::optional<wire::View>& candidate = membership.candidate();
  if (!candidate || !have_all_ended(membership, *candidate)) return {};
  const wire::View& last = membership.view();
  if (last.has_verdict()) return {};
  wire::View next = *candidate;
  const PostMortem& post_mortem = failures.post_mortem();
  if (survey.state_is_lost && !post_mortem.empty()) return post_mortem.verdict();
  const bool waits = last.number() > 0 && last.hosts_size() < fewest;
  const auto has_no_attempt = [&](const wire::Host& host) {
    return membership.presence_of(host.id())->attempts().empty();
  };
  if (waits && ids_of(next) == ids_of(last) && survey.farewells.empty() &&
      std::ranges::all_of(next.hosts(), has_no_attempt)) {
    return {};
  }

  Words causes = changes_of_hosts(membership, survey, next);
  Words accounts = causes;
  next.set_failures(last.failures());
  next.set_failed_step(last.failed_step());
  if (!post_mortem.empty() && is_to_be_charged(survey)) {
    accounts.insert(accounts.begin(), judge_failure(survey, post_mortem, last, options.max_restart, waits, next));
    causes.insert(causes.begin(), headline_of(accounts.front()));
  }
  const auto can_save = [](const auto& entry) { return entry.second->has_checkpoint_folder(); };
  if (next.has_verdict() && (survey.keeping.step() == 0 || std::ranges::none_of(survey.runs, can_save)))
    return next.verdict();
  if (!survey.has_resumed && !last.cause().empty()) causes.insert(causes.begin(), last.cause());
  constexpr size_t longest_cause = 399;
  const std::string cause = fmt::to_string(fmt::join(causes, "; "));
  next.set_cause(cause.substr(cause.size() - std::min(cause.size(), longest_cause)));
  next.set_account(fmt::to_string(fmt::join(accounts, "\n  ")));
  next.set_token_salt(rendezvous::random_token());
  next.set_restarts(last.restarts() + (survey.has_started ? 1 : 0));
  *next.mutable_keeping() = survey.keeping;
  return next;
}

}  // namespace paddle_dp::launcher
