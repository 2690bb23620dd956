#include "launcher/submit/mpirun.h"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include <fmt/format.h>

#include "launcher/plan/hostfile.h"
#include "launcher/plan/placement.h"
#include "launcher/status/inquiry.h"
#include "launcher/submit/mpirun_command.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/control_server.h"
#include "launcher/supervisor/keeper.h"
#include "launcher/supervisor/program.h"
#include "launcher/supervisor/supervisor.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

// How long mpirun has to end by itself after the verdict, and then after SIGTERM. It would wait for ever for a lost
// host, but after a success it may still be passing output on.
constexpr Seconds patience_after_success{60};
constexpr Seconds patience_after_failure{1};
constexpr Seconds patience_after_sigterm{2};

struct HostfileJob {
  Options options;
  /// mpirun's own.
  Environment environment;
  std::vector<HostSlots> hosts;
  /// One launcher for each rank.
  Cluster cluster;
};

// For a host whose line has no number: one for each card that is named, or that this host has.
int slots_like_here(const Options& options, const Environment& environment) {
  Options unchecked = options;
  unchecked.dry_run = true;
  return std::max(1, static_cast<int>(choose_cards(unchecked, environment, probe_hardware()).cards.size()));
}

HostfileJob lay_out(const Options& options, const Environment& environment) {
  HostfileJob job{.options = options,
                  .environment = mpirun_environment(options, environment),
                  .hosts = read_hostfile(options.hostfile)};
  const int nodes = requested_nodes(options).value_or(static_cast<int>(job.hosts.size()));
  require(nodes <= std::ssize(job.hosts), "--nnodes is {}, but {} has {} hosts", nodes, options.hostfile,
          job.hosts.size());
  job.hosts.resize(nodes);
  const bool all_say = std::ranges::all_of(job.hosts, [](const HostSlots& host) { return host.slots.has_value(); });
  const int usual_slots = all_say || requested_ranks(options) ? 0 : slots_like_here(options, environment);
  for (HostSlots& host : job.hosts) {
    host.slots = requested_ranks(options).value_or(host.slots.value_or(usual_slots));
    job.cluster.hosts.insert(job.cluster.hosts.end(), *host.slots, without_user(host.name));
  }
  job.cluster.launchers = static_cast<int>(job.cluster.hosts.size());
  job.cluster.is_task = true;
  job.cluster.master.host = address_for(job.hosts);
  return job;
}

Words command_for_all_ranks(const HostfileJob& job, int earlier_attempts) {
  const Words parent{"--parent", job.cluster.master.text(), "--earlier_attempts", std::to_string(earlier_attempts)};
  return mpirun_command(job.options, job.environment, job.hosts, parent);
}

// Cards and cores are left out, as each host chooses its own.
std::string preview_ranks(const HostfileJob& job) {
  Plan plan{.options = job.options, .cluster = job.cluster, .command = command_of(job.options, job.environment)};
  plan.ranks.resize(1);
  return preview(plan, /*all_launchers=*/true);
}

struct AttemptOutcome {
  wire::Verdict verdict;
  bool may_restart = false;
};

AttemptOutcome run_mpirun_once(HostfileJob job, int earlier_attempts, Signals& signals) {
  Options no_restarts = job.options;
  no_restarts.max_restart = 0;
  Coordinator coordinator(no_restarts, job.cluster, job.environment.at("PADDLE_DP_JOB_TOKEN"));
  const ControlServer server(coordinator, {listening_address(job.cluster), 0});
  const auto status = offer_status(job.options, [&] { return coordinator.status(); });
  job.cluster.master.port = server.port();
  std::vector<Child> children;
  children.push_back({.path = find_program("mpirun", job.environment),
                      .command = command_for_all_ranks(job, earlier_attempts),
                      .environment = job.environment});
  Keeper mpirun(children);

  std::optional<wire::Verdict> verdict;
  std::optional<Clock::time_point> over_since;
  int mpirun_status = 0;
  bool terminated = false;
  while (!(verdict && mpirun.finished())) {
    std::array<pollfd, 2> events{{{signals.descriptor(), POLLIN}, {mpirun.descriptor(), POLLIN}}};
    poll(events.data(), events.size(), 50);
    if (const std::optional<ChildEnd> end = mpirun.next_end()) mpirun_status = shell_status(end->wait_status);
    verdict = coordinator.oversee(signals.take());
    if (!verdict && mpirun.finished() && !coordinator.has_started()) {
      return {make_verdict(std::max(mpirun_status, 1),
                           fmt::format("mpirun ended with status {} for the reason above, and {}", mpirun_status,
                                       coordinator.absentees()))};
    }
    if (!verdict) continue;
    if (!over_since) over_since = Clock::now();
    const Seconds overdue =
        Clock::now() - *over_since - (verdict->status() == 0 ? patience_after_success : patience_after_failure);
    if (overdue > Seconds(0) && !std::exchange(terminated, true)) mpirun.signal(SIGTERM);
    if (overdue > patience_after_sigterm) break;
  }
  return {*verdict, coordinator.may_restart()};
}

}  // namespace

int run_through_mpirun(const Options& options, const Environment& environment, Signals& signals) {
  HostfileJob job = lay_out(options, environment);
  if (options.dry_run) {
    std::cout << shell_line(command_for_all_ranks(job, 0)) << '\n' << preview_ranks(job);
    return 0;
  }
  for (int restarts = 0;; ++restarts) {
    const AttemptOutcome outcome = run_mpirun_once(job, restarts, signals);
    if (!outcome.may_restart || restarts == options.max_restart) {
      if (!outcome.verdict.text().empty()) say(outcome.verdict.text());
      return outcome.verdict.status();
    }
    say(restart_notice(outcome.verdict.text(), restarts + 1, options));
    job = lay_out(options, environment);
  }
}

}  // namespace paddle_dp::launcher
