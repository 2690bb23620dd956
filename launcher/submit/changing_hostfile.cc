#include "launcher/submit/changing_hostfile.h"

#include <algorithm>
#include <csignal>
#include <iostream>

#include <fmt/format.h>

#include "launcher/elastic/chronicle.h"
#include "launcher/elastic/mesh.h"
#include "launcher/plan/plan.h"
#include "launcher/status/inquiry.h"
#include "launcher/submit/mpirun_command.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/coordinator.h"
#include "launcher/supervisor/keeper.h"
#include "launcher/supervisor/program.h"
#include "runtime/base/check.h"
#include "runtime/base/terminal.h"

namespace paddle_dp::launcher {
namespace {

// A change counts once two readings agree, since the first may have met a file that was half written.
constexpr Seconds reading_period{0.5};
// mpirun would wait for ever for a lost host.
constexpr Seconds patience_with_mpirun{5};
// Hosts are asked to leave once those that replace them have come, or have had this long.
constexpr Seconds time_to_come{10};

class HostfileFollower {
 public:
  HostfileFollower(const Options& options, const Environment& environment);
  Words command_for(const HostSlots& host, const std::string& ticket) const;
  int run(Signals& signals);

  const std::vector<HostSlots>& listed() const { return listed_; }

 private:
  // A host that has failed is started again only if it leaves the file and comes back.
  struct Started {
    HostSlots host;
    std::string ticket;
    std::unique_ptr<Keeper> mpirun;
    Clock::time_point start = Clock::now();
    bool was_heard = false;
    std::optional<Clock::time_point> dismissal{};
  };

  Options options_for_hosts(const std::vector<HostSlots>& listed) const;
  void read_again();
  void start_and_dismiss(Mesh& mesh);
  void observe(Membership& membership, Words& messages);
  bool is_any_running() const;

  const Options& options_;
  const Environment environment_;
  const int port_;
  std::vector<HostSlots> listed_, last_read_;
  std::string last_complaint_;
  std::list<Started> started_;
  Words dismissed_;

  Chronicle chronicle_;
  std::pair<uint64_t, int64_t> announced_view_;
  Clock::time_point last_heard_ = Clock::now();
  std::optional<wire::Verdict> verdict_;
};

HostfileFollower::HostfileFollower(const Options& options, const Environment& environment)
    : options_(options),
      environment_(mpirun_environment(options, environment)),
      port_(options.master_port != 0 ? options.master_port : rendezvous::port_for(rendezvous::random_token())),
      listed_(read_hostfile(options.hostfile)),
      chronicle_(elastic_cluster(options_for_hosts(listed_)).fewest) {}

// Every host serves a master's address, so a newcomer finds the job whichever hosts have gone.
Options HostfileFollower::options_for_hosts(const std::vector<HostSlots>& listed) const {
  Words masters;
  const auto add = [&](const HostSlots& host) {
    const std::string address = Endpoint{without_user(host.name), port_}.text();
    if (std::ranges::count(masters, address) == 0) masters.push_back(address);
  };
  for (const Started& started : started_) add(started.host);
  std::ranges::for_each(listed, add);
  Options options = options_;
  options.master = fmt::to_string(fmt::join(masters, ","));
  return options;
}

Words HostfileFollower::command_for(const HostSlots& host, const std::string& ticket) const {
  Words added{"--master", options_for_hosts(listed_).master, "--nnodes", options_.nnodes, "--ticket", ticket};
  if (host.slots && !requested_ranks(options_)) append(added, {"--nproc_per_node", std::to_string(*host.slots)});
  return mpirun_command(options_, environment_, {{host.name, 1}}, added);
}

void HostfileFollower::read_again() try {
  const std::vector<HostSlots> hosts = read_hostfile(options_.hostfile);
  elastic_cluster(options_for_hosts(hosts));  // It throws if they could not reach each other.
  if (std::exchange(last_read_, hosts) == hosts) listed_ = hosts;
  last_complaint_.clear();
} catch (const Error& error) {
  last_read_.clear();
  if (std::exchange(last_complaint_, error.what()) != error.what())
    say(fmt::format("{}; the job keeps its hosts for now", error.what()));
}

void HostfileFollower::start_and_dismiss(Mesh& mesh) {
  const Clock::time_point now = Clock::now();
  started_.remove_if([&](const Started& started) {
    return started.dismissal && (started.mpirun->finished() ||
                                 now - *started.dismissal > interruption_grace(options_) + patience_with_mpirun);
  });
  const size_t before = started_.size();
  for (const HostSlots& host : listed_) {
    if (std::ranges::any_of(started_, [&](const Started& started) { return started.host.name == host.name; })) continue;
    const std::string ticket = rendezvous::random_token();
    std::vector<Child> children;
    children.push_back({.path = find_program("mpirun", environment_),
                        .command = command_for(host, ticket),
                        .environment = environment_});
    started_.push_back({host, ticket, std::make_unique<Keeper>(children)});
  }
  if (started_.size() > before) mesh.set_masters(elastic_cluster(options_for_hosts(listed_)).masters);
  const auto is_coming = [&](const Started& started) {
    return !started.was_heard && !started.mpirun->finished() && now - started.start < time_to_come;
  };
  if (!listed_.empty() && std::ranges::any_of(started_, is_coming)) return;
  for (Started& started : started_) {
    if (started.dismissal || std::ranges::count(listed_, started.host) > 0) continue;
    started.dismissal = now;
    dismissed_.push_back(started.ticket);
  }
}

void HostfileFollower::observe(Membership& membership, Words& messages) {
  membership.own().mutable_dismissed()->Assign(dismissed_.begin(), dismissed_.end());
  const wire::View& view = membership.view();
  const std::pair current(view.job(), view.number());
  if (view.number() > 0 && std::exchange(announced_view_, current) != current) messages.push_back(chronicle_.add(view));
  if (std::string cost = chronicle_.add_cost(membership); !cost.empty()) messages.push_back(std::move(cost));
  if (const wire::Presence* judge = judge_of(membership); judge != nullptr && !verdict_) verdict_ = judge->verdict();
  for (const wire::Presence* other : membership.presences()) {
    for (Started& started : started_) started.was_heard |= started.ticket == other->ticket();
    const HostId id = other->host().id();
    if (id != membership.id() && membership.standing_of(id) == Membership::Standing::present)
      last_heard_ = Clock::now();
  }
}

bool HostfileFollower::is_any_running() const {
  return std::ranges::any_of(started_, [](const Started& started) { return !started.mpirun->finished(); });
}

int HostfileFollower::run(Signals& signals) {
  wire::Member watcher;
  watcher.set_host_name(rendezvous::this_host_name());
  watcher.set_address(address_for(listed_));
  const Cluster cluster = elastic_cluster(options_for_hosts(listed_));
  Mesh mesh(options_, cluster, {watcher, false, environment_.at("PADDLE_DP_JOB_TOKEN")});
  const auto status = offer_status(options_, [&] {
    std::string text;
    mesh.consult(
        [&](Membership& membership) { text = elastic_status(membership, options_, cluster) + chronicle_.text(); });
    return text;
  });
  int interruption = 0;
  for (Clock::time_point last_reading = Clock::now();;) {
    if (!verdict_) start_and_dismiss(mesh);
    pollfd signalled{signals.descriptor(), POLLIN};
    poll(&signalled, 1, 50);
    for (const int signal : signals.take()) {
      if (stops_the_job(signal) && std::exchange(interruption, signal) != 0) return 128 + signal;
      if (stops_the_job(signal)) listed_.clear();
      for (const Started& started : started_) {
        if (!stops_the_job(signal)) started.mpirun->signal(signal);
      }
    }
    if (interruption == 0 && Clock::now() - last_reading >= reading_period) {
      last_reading = Clock::now();
      read_again();
    }
    for (const Started& started : started_) {
      while (started.mpirun->next_end()) continue;
    }
    Words messages;
    mesh.consult([&](Membership& membership) { observe(membership, messages); });
    std::ranges::for_each(messages, say);
    const Seconds patience = verdict_ || interruption != 0 ? patience_with_mpirun : Seconds(options_.join_timeout);
    const auto is_awaited = [](const Started& started) { return started.dismissal.has_value(); };
    const bool may_start_more = !verdict_ && interruption == 0 && std::ranges::any_of(started_, is_awaited);
    if ((!is_any_running() && !may_start_more) || Clock::now() - last_heard_ > patience) break;
  }
  if (!verdict_ && interruption != 0)
    verdict_ = make_verdict(128 + interruption, "stopped by " + signal_name(interruption));
  const wire::Verdict verdict = verdict_.value_or(
      make_verdict(1, fmt::format("no host of {} has a launcher left, for the reasons above", options_.hostfile)));
  if (!verdict.text().empty()) say(verdict.text());
  return verdict.status();
}

}  // namespace

int follow_hostfile(const Options& options, const Environment& environment, Signals& signals) {
  require(options.backend != "mpi", "--backend mpi needs a fixed number of hosts, not --nnodes {}", options.nnodes);
  Environment of_hosts = environment;
  // mpirun gives the launchers a terminal, wherever its own output goes.
  if (!can_redraw_lines(STDOUT_FILENO)) of_hosts.emplace("PADDLE_DP_PROGRESS", "lines");
  HostfileFollower follower(options, of_hosts);
  if (!options.dry_run) return follower.run(signals);
  for (const HostSlots& host : follower.listed()) std::cout << shell_line(follower.command_for(host, "random")) << '\n';
  return 0;
}

}  // namespace paddle_dp::launcher
