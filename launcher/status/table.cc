#include "launcher/status/table.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "collectives/rendezvous/names.h"

namespace paddle_dp::launcher {
namespace {

// Shorter times are part of any healthy step.
constexpr double notable_seconds = 1;
constexpr Seconds stale_after{2};

std::string describe_state(const RankRow& row) {
  const wire::RankState& state = row.state;
  std::string text = (state.stopped() ? "stopped by a signal or debugger, " : "") + state.doing();
  if (state.has_awaited() && !state.stopped()) text += fmt::format(", waiting for rank {}", state.awaited());
  if (state.seconds() >= notable_seconds) text += fmt::format(" ({:.0f} s)", state.seconds());
  if (row.age > stale_after) text += fmt::format("; no news from its launcher for {:.0f} s", row.age.count());
  return text;
}

// Follows each long wait to the rank that itself waits for nobody.
std::string explain_waits(const std::vector<RankRow>& rows) {
  std::map<int, int> awaited_by;
  for (const RankRow& row : rows) {
    if (row.state.has_awaited() && !row.state.stopped() && row.age <= stale_after &&
        row.state.seconds() >= notable_seconds)
      awaited_by[row.state.rank()] = row.state.awaited();
  }
  std::map<int, std::vector<int>> held_up_by;
  std::vector<int> in_a_circle;
  for (const auto& [rank, awaited] : awaited_by) {
    int cause = awaited;
    for (size_t hops = 0; awaited_by.contains(cause) && hops < awaited_by.size(); ++hops) cause = awaited_by.at(cause);
    (awaited_by.contains(cause) ? in_a_circle : held_up_by[cause]).push_back(rank);
  }
  std::string text;
  for (const auto& [cause, ranks] : held_up_by)
    text += fmt::format("rank {} holds up {}\n", cause, rendezvous::name_ranks(ranks));
  if (in_a_circle.empty()) return text;
  return text + rendezvous::name_ranks(in_a_circle) +
         " wait for each other: their calls differ, or the network is stuck\n";
}

std::string number_or_dash(int64_t number) { return number > 0 ? std::to_string(number) : "-"; }

}  // namespace

std::string status_table(const std::vector<RankRow>& rows) {
  size_t host_width = 4;
  for (const RankRow& row : rows) host_width = std::max(host_width, row.host.size());
  const auto line = [&](const auto& rank, const std::string& host, const std::string& pid, const std::string& step,
                        const std::string& state) {
    return fmt::format("{:>4}  {:{}}  {:>7}  {:>7}  {}\n", rank, host, host_width, pid, step, state);
  };
  std::string text = line("rank", "host", "pid", "step", "state");
  for (const RankRow& row : rows) {
    text += line(row.state.rank(), row.host, number_or_dash(row.state.pid()), number_or_dash(row.state.step()),
                 describe_state(row));
  }
  return text + explain_waits(rows);
}

}  // namespace paddle_dp::launcher
