#include "launcher/supervisor/gathering.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace paddle_dp::launcher {
namespace {

// The most significant first, so they sort as the addresses do.
using AddressBytes = std::array<uint8_t, sizeof(in6_addr)>;

AddressBytes address_bytes(const std::string& address) {
  AddressBytes bytes{};
  inet_pton(address.find(':') == std::string::npos ? AF_INET : AF_INET6, address.c_str(), bytes.data());
  return bytes;
}

}  // namespace

std::optional<std::string> find_conflict(const wire::Member& newcomer, const Arrivals& arrivals,
                                         const Cluster& cluster) {
  if (newcomer.terms() != cluster.terms()) {
    return fmt::format("the launchers disagree: the one on {} expects {}, but the one on {} expects {}",
                       rendezvous::this_host_name(), cluster.terms(), newcomer.host_name(), newcomer.terms());
  }
  if (!newcomer.has_index()) return std::nullopt;
  for (const auto& [id, member] : arrivals) {
    if (member.has_index() && member.index() == newcomer.index()) {
      return fmt::format("the launchers on {} and on {} both claim to be node {}", member.host_name(),
                         newcomer.host_name(), member.index());
    }
  }
  return std::nullopt;
}

std::vector<int> order_arrivals(const Arrivals& arrivals, bool sort_ip) {
  constexpr int vacant = -1;
  std::vector<int> order(arrivals.size(), vacant);
  std::vector<std::tuple<bool, AddressBytes, int>> unplaced;
  for (const auto& [id, member] : arrivals) {
    if (member.has_index() && !sort_ip) {
      order.at(member.index()) = id;
    } else {
      unplaced.emplace_back(sort_ip || id != 0, address_bytes(member.address()), id);
    }
  }
  std::ranges::sort(unplaced);
  auto next = unplaced.begin();
  for (int& id : order) {
    if (id == vacant) id = std::get<2>(*next++);
  }
  return order;
}

std::string command_for(int index, const Cluster& cluster, const Options& options) {
  // Whatever came from variables here is spelled out, since the other host may lack them.
  Words place{"--master", cluster.master.text(), "--nnodes", std::to_string(cluster.launchers)};
  if (!cluster.hosts.empty()) append(place, {"--ips", fmt::to_string(fmt::join(cluster.hosts, ","))});
  append(place, {"--rank", std::to_string(index)});
  if (options.job_id != Options().job_id) append(place, {"--job_id", options.job_id});
  const Words dropped{"--master", "--master_port", "--nnodes", "--ips", "--rank", "--host", "--job_id"};
  return "paddle-launch " + shell_line(restate(options, dropped, place));
}

std::string name_absentees(const Arrivals& arrivals, const Cluster& cluster, const Options& options) {
  std::vector<bool> taken(cluster.launchers);
  Words present;
  int unplaced = 0;
  for (const auto& [id, member] : arrivals) {
    if (member.has_index()) taken.at(member.index()) = true;
    if (!member.has_index()) ++unplaced;
    present.push_back(member.host_name());
  }
  constexpr size_t most_named = 8;
  Words lines;
  for (int index = 0; index < cluster.launchers && lines.size() < most_named; ++index) {
    if (taken[index] || unplaced-- > 0) continue;
    const std::string name = cluster.hosts.empty() ? fmt::format("node {}", index) : "host " + cluster.hosts[index];
    const std::string advice = cluster.is_task ? "" : ". Run there:\n    " + command_for(index, cluster, options);
    const std::string line = fmt::format("\n  {} did not come{}", name, advice);
    if (lines.empty() || lines.back() != line) lines.push_back(line);
  }
  if (present.size() > most_named) present = {};
  return fmt::format("only {} of {} launchers came{}{}{}", arrivals.size(), cluster.launchers,
                     present.empty() ? "" : ": ", fmt::join(present, ", "), fmt::join(lines, ""));
}

}  // namespace paddle_dp::launcher
