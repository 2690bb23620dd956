#include "launcher/elastic/survey.h"

#include <algorithm>

#include <fmt/format.h>

#include "launcher/status/table.h"

namespace paddle_dp::launcher {
namespace {

void merge_keeping(wire::Keeping& all, const wire::Keeping& more) {
  const bool hands_over = all.hands_over() || more.hands_over();
  if (std::pair(more.run(), more.step()) > std::pair(all.run(), all.step())) all = more;
  all.set_hands_over(hands_over);
}

}  // namespace

std::string name_host(const wire::Host& host) {
  return fmt::format("host {} (pid {})", host.member().host_name(), host.pid());
}

Survey::Survey(const Membership& membership)
    : is_broken(!membership.own().attempts().empty()), keeping(membership.view().keeping()) {
  using Standing = Membership::Standing;
  const wire::View& view = membership.view();
  const HostIds members = ids_of(view);
  for (const wire::Presence* other : membership.presences()) {
    const wire::Host& host = other->host();
    if (host.member().ports().empty() || membership.standing_of(host.id()) != Standing::present) continue;
    // One that has outlived all members knows that they had a state.
    if (host.id() == membership.id() || view.number() == 0) merge_keeping(keeping, other->run().keeping());
    if (!members.contains(host.id()) && other->farewell().empty()) waiting.push_back(&host);
  }
  for (const wire::Host& host : view.hosts()) {
    const wire::Presence* known = membership.presence_of(host.id());
    const wire::Presence& member = known != nullptr ? *known : wire::Presence::default_instance();
    const wire::Run& run = member.run().view() == view.number() ? member.run() : wire::Run::default_instance();
    if (run.view() != 0) runs.emplace_back(&host, &run);
    const Standing standing = membership.standing_of(host.id());
    const bool is_missing = standing == Standing::silent || (standing == Standing::gone && !run.has_succeeded());
    if (!member.farewell().empty() && (member.has_left() || !is_missing)) {
      farewells.push_back(fmt::format("{} {}", name_host(host), member.farewell()));
    } else if (is_missing) {
      losses.push_back(fmt::format("lost {}: {}", name_host(host),
                                   standing == Standing::gone ? "its launcher has died" : "it has fallen silent"));
    }
    is_broken |= is_missing || run.is_stopping();
    wants_change |= !member.farewell().empty() || (member.is_growing() && run.view() != 0);
    all_ended &= run.has_ended() || standing != Standing::present;
    all_parked &= run.is_parked();
    all_succeeded &= run.has_succeeded();
    all_leave &= standing == Standing::gone || !member.farewell().empty();
    has_started |= run.has_started();
    has_resumed |= run.has_resumed();
    state_is_lost |= run.state_is_lost();
    merge_keeping(keeping, run.keeping());
    for (const wire::RankState& state : run.states()) step = std::max(step, state.step());
  }
}

const wire::Presence* judge_of(const Membership& membership) {
  const HostIds members = ids_of(membership.view());
  for (const wire::Presence* other : membership.presences()) {
    const bool is_informed = other->formed().number() >= membership.view().number();
    if (other->has_verdict() && (is_informed || members.contains(other->host().id()))) return other;
  }
  return nullptr;
}

Wait wait_of(const Membership& membership, const Cluster& cluster) {
  using Standing = Membership::Standing;
  const wire::View& view = membership.view();
  Words present, missing;
  bool may_come_back = false;
  for (const wire::Host& host : view.hosts()) {
    const Standing standing = membership.standing_of(host.id());
    (standing == Standing::present ? present : missing).push_back(name_host(host));
    may_come_back |= host.id() != membership.id() && standing != Standing::gone;
  }
  if (view.number() == 0) {
    Words masters;
    masters.reserve(cluster.masters.size());
    for (const Endpoint& master : cluster.masters) masters.push_back(master.text());
    const auto hosts = std::ssize(Survey(membership).waiting);
    if (membership.presences().size() == 1 && !membership.own().has_master())
      return {fmt::format("no launcher has answered at {}", fmt::join(masters, ", ")), true};
    // Only a master hears all who have come.
    if (!membership.own().has_master() || hosts >= cluster.fewest) return {"more hosts are awaited"};
    return {fmt::format("only {} of the {} hosts that the job needs have come", hosts, cluster.fewest), true};
  }
  if (membership.own().is_stranded() || present.empty()) {
    return {fmt::format("too few of the job's hosts are in reach to be sure that no others go on; out of reach: {}",
                        fmt::join(missing, ", ")),
            !missing.empty(), !may_come_back};
  }
  if (view.hosts_size() < cluster.fewest)
    return {fmt::format("only {} of the {} hosts that the job needs are left", view.hosts_size(), cluster.fewest)};
  return {};
}

std::string describe_view(const wire::View& view, int fewest) {
  int ranks = 0;
  for (const wire::Host& host : view.hosts()) ranks += host.member().ports_size();
  const std::string cause = view.account().empty() ? "" : view.account() + "\n  ";
  if (view.has_verdict()) return cause + "The ranks start once more, only to save a checkpoint";
  if (view.hosts_size() < fewest) {
    return fmt::format(
        "{}Only {} of the {} hosts that the job needs are left. It waits for more{}", cause, view.hosts_size(), fewest,
        view.keeping().hands_over() ? "; the ranks start only to secure its state, and take no step" : "");
  }
  return fmt::format("{}Generation {}: {} rank(s) on {} host(s), led by {}", cause, view.number(), ranks,
                     view.hosts_size(), name_host(view.hosts(0)));
}

std::string elastic_status(const Membership& membership, const Options& options, const Cluster& cluster) {
  const wire::View& view = membership.view();
  const std::string title =
      fmt::format("job '{}' ({}), on {} hosts", options.job_id, shell_line({options.program.front()}), options.nnodes);
  const std::string wait = wait_of(membership, cluster).reason;
  if (view.number() == 0) return fmt::format("{}: it has not started, as {}\n", title, wait);
  std::vector<RankRow> rows;
  const Survey survey(membership);
  for (const auto& [host, run] : survey.runs) {
    for (wire::RankState state : run->states()) {
      const auto end = std::ranges::find(run->ends(), state.rank(), &wire::RankEnd::rank);
      if (end != run->ends().end() && end->stopped()) state.set_doing("has been ended by its launcher");
      rows.push_back({state, host->member().host_name()});
    }
  }
  std::string text = fmt::format("{}: generation {} has {}, led by {}\n{}", title, view.number(), view.hosts_size(),
                                 name_host(view.hosts(0)), status_table(rows));
  for (const Words* lines : {&survey.losses, &survey.farewells}) {
    for (const std::string& line : *lines) text += line + '\n';
  }
  for (const wire::Host* host : survey.waiting) text += name_host(*host) + " waits to join\n";
  if (!wait.empty()) text += fmt::format("the job waits, as {}\n", wait);
  return text;
}

}  // namespace paddle_dp::launcher
