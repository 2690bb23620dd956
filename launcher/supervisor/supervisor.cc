#include "launcher/supervisor/supervisor.h"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>

#include "launcher/status/inquiry.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/control_server.h"
#include "launcher/supervisor/introduction.h"
#include "launcher/supervisor/local_ranks.h"
#include "launcher/supervisor/log_files.h"
#include "launcher/supervisor/program.h"
#include "launcher/supervisor/uplink.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

std::string random_pod_name() {
  std::random_device random;
  std::string name(6, 'a');
  for (char& letter : name) letter = static_cast<char>('a' + random() % 26);
  return name;
}

class Supervisor {
 public:
  Supervisor(const Plan& plan, Signals& signals);
  int run();

 private:
  std::string await_own_address();
  wire::Member introduce(const std::string& address);
  std::unique_ptr<Line> connect(const wire::Member& member);
  void step();
  void obey(const wire::Orders& orders);
  void start(const wire::Orders& orders);
  std::optional<wire::Verdict> check_line(const Uplink::Inbox& inbox) const;
  void end_with(const wire::Verdict& verdict);
  void tell(const std::string& message) const;

  const Plan& plan_;
  Signals& signals_;
  std::string program_;
  std::string secret_;
  Attempt attempt_{.pod_name = random_pod_name()};
  /// Held until the ranks start, so that nobody else takes their ports while launchers gather.
  std::vector<FileDescriptor> reserved_ports_;
  Clock::time_point start_time_ = Clock::now();
  int started_attempt_ = 0;
  int stop_requests_ = 0;
  bool has_coordinators_verdict_ = false;
  std::optional<wire::Verdict> verdict_;
  Clock::time_point verdict_time_;

  std::optional<Coordinator> coordinator_;
  std::optional<ControlServer> server_;
  std::optional<Uplink> uplink_;
  std::optional<LocalRanks> ranks_;
};

Supervisor::Supervisor(const Plan& plan, Signals& signals)
    : plan_(plan),
      signals_(signals),
      program_(find_program(plan.command.front(), plan.environment)),
      secret_(find_secret(plan)) {
  create_log_folder(plan.options.log_dir);
}

// Kubernetes publishes a pod's name only some time after the pod has started. Returns "" once there is a verdict.
std::string Supervisor::await_own_address() {
  for (bool has_told = false; !verdict_;) {
    const auto [address, obstacle] = find_own_address(plan_);
    if (!address.empty()) return address;
    const double timeout = plan_.options.join_timeout;
    if (Clock::now() - start_time_ >= Seconds(timeout)) {
      end_with(make_verdict(1, fmt::format("after {} s, {}", timeout, obstacle)));
    } else if (!std::exchange(has_told, true)) {
      tell(fmt::format("{}; trying for up to {} s", obstacle, timeout));
    }
    pollfd signalled{signals_.descriptor(), POLLIN};
    poll(&signalled, 1, 250);
    for (const int signal : signals_.take()) {
      if (stops_the_job(signal)) end_with(make_verdict(128 + signal, "stopped by " + signal_name(signal)));
    }
  }
  return "";
}

wire::Member Supervisor::introduce(const std::string& address) {
  const Cluster& cluster = plan_.cluster;
  wire::Member member;
  member.set_job_id(plan_.options.job_id);
  member.set_terms(cluster.terms());
  if (cluster.index) member.set_index(*cluster.index);
  member.set_host_name(rendezvous::this_host_name());
  member.set_address(address);
  if (cluster.is_task) member.set_shared_host_id(rendezvous::this_host_id());
  member.set_join_timeout_seconds(plan_.options.join_timeout - Seconds(Clock::now() - start_time_).count());
  const auto port_or_free = [&](int port) {
    if (port == 0) reserved_ports_.push_back(reserve_port(port));
    return port;
  };
  member.set_store_port(port_or_free(fixed_store_port(plan_)));
  for (int index = 0; index < std::ssize(plan_.ranks); ++index) {
    attempt_.ports.push_back(port_or_free(cluster.start_port == 0 ? 0 : cluster.start_port + index));
    member.add_ports(attempt_.ports.back());
  }
  return member;
}

std::unique_ptr<Line> Supervisor::connect(const wire::Member& member) {
  const Cluster& cluster = plan_.cluster;
  int port = cluster.master.port;
  // When the plan was made, the master's name may have been unknown even on the master.
  const bool if_first = cluster.coordinates == Cluster::Coordinates::if_first ||
                        (!cluster.index && !cluster.is_task && rendezvous::is_this_host(cluster.master.host));
  if (if_first ? !reserve_port(port) : cluster.coordinates == Cluster::Coordinates::no) {
    return remote_line(cluster.master, member, secret_);
  }
  coordinator_.emplace(plan_.options, cluster, secret_);
  std::unique_ptr<Line> line = direct_line(*coordinator_, member);
  try {
    if (cluster.launchers > 1) server_.emplace(*coordinator_, Endpoint{listening_address(cluster), port});
  } catch (const Error&) {
    if (!if_first) throw;
    return remote_line(cluster.master, member, secret_);
  }
  return line;
}

int Supervisor::run() {
  if (const std::string address = await_own_address(); !address.empty()) {
    uplink_.emplace(connect(introduce(address)), plan_.cluster.launchers);
    const auto status = offer_status(plan_.options, [this] { return uplink_->job_status(); });
    while (!verdict_ || (ranks_ && !ranks_->finished())) step();
  }
  uplink_.reset();
  // A launcher that started this one through mpirun has the verdict too, and speaks for all.
  if (has_coordinators_verdict_ && !plan_.options.parent.empty()) return 0;
  const bool speaks = !plan_.cluster.is_task || coordinator_ || !has_coordinators_verdict_;
  if (speaks && !verdict_->text().empty()) tell(verdict_->text());
  return verdict_->status();
}

void Supervisor::step() {
  std::vector<pollfd> events;
  if (ranks_) ranks_->watch(events);
  events.insert(events.end(), {{signals_.descriptor(), POLLIN}, {uplink_->descriptor(), POLLIN}});
  poll(events.data(), events.size(), 100);

  wire::Report news = ranks_ ? ranks_->collect(events.data()) : wire::Report();
  const Uplink::Inbox inbox = uplink_->take();
  for (const int signal : signals_.take()) {
    news.add_signals(signal);
    if (!stops_the_job(signal)) continue;
    if (!inbox.last_heard && !coordinator_) end_with(make_verdict(128 + signal, "stopped by " + signal_name(signal)));
    if (++stop_requests_ > 1 && ranks_) ranks_->signal(SIGKILL);
  }
  if (news.ByteSizeLong() > 0) uplink_->send(news);

  for (const wire::Orders& orders : inbox.orders) obey(orders);
  if (const std::optional<wire::Verdict> loss = check_line(inbox)) end_with(*loss);
  if (verdict_ && ranks_ && Clock::now() - verdict_time_ > failure_grace(plan_.options)) ranks_->signal(SIGKILL);
}

void Supervisor::obey(const wire::Orders& orders) {
  if (verdict_) return;
  if (orders.has_verdict()) {
    has_coordinators_verdict_ = true;
    end_with(orders.verdict());
  } else if (orders.attempt() > started_attempt_) {
    start(orders);
  }
  for (const int signal : orders.signals()) ranks_->signal(signal);
}

void Supervisor::start(const wire::Orders& orders) {
  const Options& options = plan_.options;
  started_attempt_ = orders.attempt();
  attempt_.placement = orders.placement();
  attempt_.placement.set_rendezvous_token(rank_token(secret_, attempt_.placement.token_salt()));
  attempt_.restarts = options.earlier_attempts + started_attempt_ - 1;
  attempt_.interface = rendezvous::interface_with(attempt_.placement.address());
  if (!options.interface.empty()) attempt_.interface = options.interface;
  if (started_attempt_ > 1) tell(restart_notice(orders.restart_reason(), attempt_.restarts, options));
  const bool verbose = options.print_config || options.log_level == "debug" || options.log_level == "10";
  if (verbose && started_attempt_ == 1) tell("the plan:\n" + describe(plan_, attempt_));
  reserved_ports_.clear();
  ranks_.emplace(plan_, attempt_, program_);
  wire::Report news;
  news.set_attempt(started_attempt_);
  uplink_->send(news);
}

// What this launcher concludes by itself when the coordinator cannot be heard.
std::optional<wire::Verdict> Supervisor::check_line(const Uplink::Inbox& inbox) const {
  const Cluster& cluster = plan_.cluster;
  const Options& options = plan_.options;
  const std::string master = fmt::format("host {} (port {})", cluster.master.host, cluster.master.port);
  if (!inbox.refusal.empty()) return make_verdict(1, fmt::format("refused by {}: {}", master, inbox.refusal));
  const std::string lost = fmt::format("lost host {} (the master, {})", inbox.master_name, cluster.master.text());
  if (inbox.broken) return make_verdict(1, lost + ": its launcher died or the connection broke");
  if (cluster.launchers == 1 && coordinator_) return std::nullopt;
  if (inbox.last_heard && Clock::now() - *inbox.last_heard > Seconds(options.host_timeout)) {
    return make_verdict(1, fmt::format("{}: nothing heard from it for {} s", lost, options.host_timeout));
  }
  if (inbox.last_heard || Clock::now() - start_time_ < Seconds(options.join_timeout)) return std::nullopt;
  const auto listed = std::ranges::find(cluster.hosts, cluster.master.host);
  const int index = listed == cluster.hosts.end() ? 0 : static_cast<int>(listed - cluster.hosts.begin());
  return make_verdict(1,
                      fmt::format("the master, {}, did not come within {} s{}", master, options.join_timeout,
                                  cluster.is_task ? "" : ". Run there:\n    " + command_for(index, cluster, options)));
}

void Supervisor::end_with(const wire::Verdict& verdict) {
  if (verdict_) return;
  verdict_ = verdict;
  verdict_time_ = Clock::now();
  if (ranks_) ranks_->signal(SIGTERM);
}

void Supervisor::tell(const std::string& message) const {
  say(message);
  if (plan_.options.log_dir.empty()) return;
  std::string job = plan_.options.job_id;
  std::ranges::replace(job, '/', '_');
  std::ofstream(fmt::format("{}/{}.{}.log", plan_.options.log_dir, job, attempt_.pod_name), std::ios::app)
      << message << '\n';
}

}  // namespace

int supervise(const Plan& plan, Signals& signals) { return Supervisor(plan, signals).run(); }

std::string restart_notice(const std::string& reason, int restart, const Options& options) {
  return fmt::format("{}\n  All ranks start again: restart {} of {}", reason, restart, options.max_restart);
}

}  // namespace paddle_dp::launcher
