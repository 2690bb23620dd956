#include "launcher/supervisor/supervisor.h"

#include <algorithm>
#include <csignal>

#include "launcher/status/inquiry.h"
#include "launcher/supervisor/control_server.h"
#include "launcher/supervisor/local_host.h"
#include "launcher/supervisor/uplink.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

class Supervisor {
 public:
  Supervisor(const Plan& plan, Signals& signals) : plan_(plan), signals_(signals), host_(plan) {}
  int run();

 private:
  std::unique_ptr<Line> connect(const wire::Member& member);
  void step();
  void obey(const wire::Orders& orders);
  void start(const wire::Orders& orders);
  std::optional<wire::Verdict> check_line(const Uplink::Inbox& inbox) const;
  void end_with(const wire::Verdict& verdict);

  const Plan& plan_;
  Signals& signals_;
  LocalHost host_;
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

std::unique_ptr<Line> Supervisor::connect(const wire::Member& member) {
  const Cluster& cluster = plan_.cluster;
  int port = cluster.master.port;
  // When the plan was made, the master's name may have been unknown even on the master.
  const bool if_first = cluster.coordinates == Cluster::Coordinates::if_first ||
                        (!cluster.index && !cluster.is_task && rendezvous::is_this_host(cluster.master.host));
  if (if_first ? !reserve_port(port) : cluster.coordinates == Cluster::Coordinates::no) {
    return remote_line(cluster.master, member, host_.secret());
  }
  coordinator_.emplace(plan_.options, cluster, host_.secret());
  std::unique_ptr<Line> line = direct_line(*coordinator_, member);
  try {
    if (cluster.launchers > 1) server_.emplace(*coordinator_, Endpoint{listening_address(cluster), port});
  } catch (const Error&) {
    if (!if_first) throw;
    return remote_line(cluster.master, member, host_.secret());
  }
  return line;
}

int Supervisor::run() {
  const auto [own, failure] = host_.await_own_address(signals_);
  verdict_ = failure;
  if (!verdict_) {
    uplink_.emplace(connect(host_.introduce(own.address)), plan_.cluster.launchers);
    const auto status = offer_status(plan_.options, [this] { return uplink_->job_status(); });
    while (!verdict_ || (ranks_ && !ranks_->finished())) step();
  }
  uplink_.reset();
  // A launcher that started this one through mpirun has the verdict too, and speaks for all.
  if (has_coordinators_verdict_ && !plan_.options.parent.empty()) return 0;
  const bool speaks = !plan_.cluster.is_task || coordinator_ || !has_coordinators_verdict_;
  if (speaks && !verdict_->text().empty()) host_.tell(verdict_->text());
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
  const int restarts = options.earlier_attempts + started_attempt_ - 1;
  if (started_attempt_ > 1) host_.tell(restart_notice(orders.restart_reason(), restarts, options));
  ranks_.emplace(plan_,
                 host_.prepare(orders.placement(), started_attempt_, restarts, headline_of(orders.restart_reason())),
                 host_.program());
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
  if (inbox.last_heard || Clock::now() - host_.start_time() < Seconds(options.join_timeout)) return std::nullopt;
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

}  // namespace

int supervise(const Plan& plan, Signals& signals) { return Supervisor(plan, signals).run(); }

std::string restart_notice(const std::string& reason, int restart, const Options& options) {
  return fmt::format("{}\n  All ranks start again: restart {} of {}", reason, restart, options.max_restart);
}

}  // namespace paddle_dp::launcher
