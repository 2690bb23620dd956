#include "launcher/supervisor/local_host.h"

#include <algorithm>
#include <fstream>
#include <random>

#include <fmt/core.h>

#include "launcher/supervisor/console.h"
#include "launcher/supervisor/log_files.h"
#include "launcher/supervisor/post_mortem.h"
#include "launcher/supervisor/program.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {
namespace {

std::string random_pod_name() {
  std::random_device random;
  std::string name(6, 'a');
  for (char& letter : name) letter = static_cast<char>('a' + random() % 26);
  return name;
}

}  // namespace

LocalHost::LocalHost(const Plan& plan)
    : plan_(plan),
      program_(find_program(plan.command.front(), plan.environment)),
      secret_(find_secret(plan)),
      attempt_{.pod_name = random_pod_name()} {
  create_log_folder(plan.options.log_dir);
}

const RestartMemory& LocalHost::restart_memory() {
  return restart_memory_ ? *restart_memory_ : restart_memory_.emplace(static_cast<int>(plan_.ranks.size()));
}

std::pair<OwnAddress, std::optional<wire::Verdict>> LocalHost::await_own_address(Signals& signals) const {
  const double timeout = plan_.options.join_timeout;
  for (bool has_told = false;;) {
    const OwnAddress own = find_own_address(plan_);
    if (!own.address.empty()) return {own, std::nullopt};
    if (Clock::now() - start_time_ >= Seconds(timeout))
      return {own, make_verdict(1, fmt::format("after {} s, {}", timeout, own.obstacle))};
    if (!std::exchange(has_told, true)) tell(fmt::format("{}; trying for up to {} s", own.obstacle, timeout));
    pollfd signalled{signals.descriptor(), POLLIN};
    poll(&signalled, 1, 250);
    for (const int signal : signals.take()) {
      if (stops_the_job(signal)) return {own, make_verdict(128 + signal, "stopped by " + signal_name(signal))};
    }
  }
}

wire::Member LocalHost::introduce(const std::string& address) {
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

Attempt LocalHost::prepare(const wire::Placement& placement, int64_t generation, int restarts, std::string_view cause) {
  const Options& options = plan_.options;
  attempt_.placement = placement;
  attempt_.placement.set_rendezvous_token(rank_token(secret_, placement.token_salt()));
  attempt_.restarts = restarts;
  attempt_.interface = options.interface.empty() ? rendezvous::interface_with(placement.address()) : options.interface;
  if (placement.snapshot_every() > 0 || plan_.cluster.is_elastic()) {
    attempt_.restart_memory = restart_memory().memory().path();
    restart_memory().begin_generation(generation, placement.size(), placement.snapshot_every(), cause);
  }
  const bool verbose = options.print_config || options.log_level == "debug" || options.log_level == "10";
  if (!std::exchange(has_started_, true) && verbose) tell("the plan:\n" + describe(plan_, attempt_));
  reserved_ports_.clear();
  return attempt_;
}

void LocalHost::tell(const std::string& message) const {
  say(message);
  if (plan_.options.log_dir.empty()) return;
  std::string job = plan_.options.job_id;
  std::ranges::replace(job, '/', '_');
  std::ofstream(fmt::format("{}/{}.{}.log", plan_.options.log_dir, job, attempt_.pod_name), std::ios::app)
      << message << '\n';
}

}  // namespace paddle_dp::launcher
