#include "launcher/plan/placement.h"

#include <filesystem>
#include <unordered_map>

#include <fmt/format.h>

#include "runtime/base/cards.h"

namespace paddle_dp::launcher {
namespace {

// Paddle leaves a longer list of endpoints out too.
constexpr size_t longest_endpoint_list = 48000;

void set_numbers(Environment& variables, const Words& names, int value) {
  for (const std::string& name : names) variables[name] = std::to_string(value);
}

void add_card_variables(Environment& variables, const Plan& plan, const Attempt& attempt, int index) {
  const std::string& backend = plan.options.backend;
  if (plan.card_kind == DeviceKind::cpu) variables["PADDLE_DISTRI_BACKEND"] = "gloo";
  if (backend != "auto" && backend != "mpi") variables["PADDLE_DISTRI_BACKEND"] = backend;
  if (backend == "gloo" || backend == "mpi") variables["PADDLE_DP_BACKEND"] = backend;
  if (plan.card_kind == DeviceKind::cpu) return;

  std::vector<int> own;
  std::vector<int> local;
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    for (const ChosenCard& card : plan.ranks[rank].cards) {
      local.push_back(card.position);
      if (rank == index) own.push_back(card.position);
    }
  }
  variables[selected_cards_variable(plan.card_kind)] = fmt::to_string(fmt::join(own, ","));
  variables["FLAGS_selected_accelerators"] = fmt::to_string(fmt::join(own, ","));
  variables["PADDLE_LOCAL_DEVICE_IDS"] = fmt::to_string(fmt::join(local, ","));
  if (plan.options.share_cards && plan.card_kind == DeviceKind::gpu) {
    // NCCL refuses two ranks on one card unless it takes them for two hosts.
    variables["NCCL_HOSTID"] = fmt::format("rank{}", attempt.placement.first_rank() + index);
    variables["NCCL_NET"] = "Socket";
    variables["NCCL_MNNVL_ENABLE"] = "0";
  }
}

// What the user's own environment overrides.
Environment default_variables(const Plan& plan, const Attempt& attempt, int index) {
  Environment variables;
  const CoreShare& share = plan.ranks[index].share;
  if (attempt.placement.local_size() > 1 || share.is_throttled)
    set_numbers(variables, {"OMP_NUM_THREADS"}, share.cores);
  if (!attempt.interface.empty()) {
    variables["GLOO_SOCKET_IFNAME"] = attempt.interface;
    variables["NCCL_SOCKET_IFNAME"] = "=" + attempt.interface;
    if (!plan.options.parent.empty()) variables["OMPI_MCA_btl_tcp_if_include"] = attempt.interface;
  }
  variables["PADDLE_DP_JOIN_TIMEOUT"] = fmt::to_string(plan.options.join_timeout);
  if (!plan.options.interface.empty()) variables["PADDLE_DP_INTERFACE"] = plan.options.interface;
  std::erase_if(variables, [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool has_flag =
        name.starts_with("PADDLE_DP_") || (name != "OMP_NUM_THREADS" && !plan.options.interface.empty());
    return !has_flag && !variable(plan.environment, name).empty();
  });
  return variables;
}

std::string name_resources(const LocalRank& rank) {
  std::string text;
  for (const ChosenCard& card : rank.cards) text += fmt::format(", card {}", card.label);
  if (!rank.share.cpus.empty()) text += fmt::format(", CPUs {}", fmt::join(rank.share.cpus, ","));
  return text;
}

}  // namespace

std::vector<wire::Placement> place(const std::vector<wire::Member>& members) {
  std::vector<wire::Placement> placements(members.size());
  std::unordered_map<std::string, int> shared_nodes;
  std::vector<int> node_sizes;
  std::string endpoints;
  int size = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    const wire::Member& member = members[i];
    int node = static_cast<int>(node_sizes.size());
    if (!member.shared_host_id().empty()) node = shared_nodes.emplace(member.shared_host_id(), node).first->second;
    if (node == std::ssize(node_sizes)) node_sizes.push_back(0);
    placements[i].set_node(node);
    placements[i].set_first_rank(size);
    placements[i].set_first_local_rank(node_sizes[node]);
    placements[i].set_address(member.address());
    size += member.ports_size();
    node_sizes[node] += member.ports_size();
    for (const int port : member.ports()) {
      endpoints += fmt::format("{}{}:{}", endpoints.empty() ? "" : ",", member.address(), port);
    }
  }
  for (wire::Placement& placement : placements) {
    placement.set_size(size);
    placement.set_nodes(static_cast<int>(node_sizes.size()));
    placement.set_local_size(node_sizes[placement.node()]);
    if (endpoints.size() < longest_endpoint_list) placement.set_endpoints(endpoints);
    placement.set_store_host(members.front().address());
    placement.set_store_port(members.front().store_port());
  }
  return placements;
}

Environment rank_variables(const Plan& plan, const Attempt& attempt, int index) {
  const wire::Placement& at = attempt.placement;
  const Options& options = plan.options;
  Environment variables = default_variables(plan, attempt, index);
  set_numbers(variables, {"PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK", "RANK", "ROLE_RANK"}, at.first_rank() + index);
  set_numbers(variables, {"PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE", "WORLD_SIZE", "ROLE_WORLD_SIZE"}, at.size());
  set_numbers(variables, {"PADDLE_RANK_IN_NODE", "PADDLE_LOCAL_RANK", "LOCAL_RANK"}, at.first_local_rank() + index);
  set_numbers(variables, {"PADDLE_LOCAL_SIZE", "LOCAL_WORLD_SIZE"}, at.local_size());
  set_numbers(variables, {"PADDLE_NODE_RANK", "GROUP_RANK"}, at.node());
  set_numbers(variables, {"PADDLE_NNODES", "GROUP_WORLD_SIZE"}, at.nodes());
  set_numbers(variables, {"TORCHELASTIC_RESTART_COUNT"}, attempt.restarts);
  set_numbers(variables, {"TORCHELASTIC_MAX_RESTARTS"}, options.max_restart);
  set_numbers(variables, {"MASTER_PORT"}, at.store_port());
  const std::string& rendezvous_host = at.rendezvous_host().empty() ? plan.cluster.master.host : at.rendezvous_host();
  if (!attempt.restart_memory.empty()) variables["PADDLE_DP_RESTART_MEMORY"] = attempt.restart_memory;
  variables.insert({
      {"MASTER_ADDR", at.store_host()},
      {"PADDLE_AUTO_CLUSTER", "0"},
      {"PADDLE_CURRENT_ENDPOINT", Endpoint{at.address(), attempt.ports[index]}.text()},
      {"PADDLE_DP_JOB_TOKEN", at.rendezvous_token()},
      {"PADDLE_DP_RENDEZVOUS", Endpoint{rendezvous_host, at.rendezvous_port()}.text()},
      {"PADDLE_JOB_ID", options.job_id},
      {"PADDLE_LOG_DIR", options.log_dir.empty() ? "" : std::filesystem::absolute(options.log_dir)},
      {"PADDLE_MASTER", Endpoint{at.store_host(), at.store_port()}.text()},
      {"POD_NAME", attempt.pod_name},
      {"ROLE_NAME", options.role},
      {"TORCHELASTIC_RUN_ID", options.job_id},
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
  });
  if (!at.endpoints().empty()) variables["PADDLE_TRAINER_ENDPOINTS"] = at.endpoints();
  add_card_variables(variables, plan, attempt, index);
  return variables;
}

std::string printable(const Environment& variables, std::string_view indent) {
  std::string text;
  for (const auto& [name, value] : variables) {
    text += fmt::format("{}{}={}\n", indent, name, name == "PADDLE_DP_JOB_TOKEN" ? "hidden" : shell_quote(value));
  }
  return text;
}

std::string describe(const Plan& plan, const Attempt& attempt) {
  std::string text;
  for (int index = 0; index < std::ssize(plan.ranks); ++index) {
    text += fmt::format("rank {} on {}{}:\n{}  {}\n", attempt.placement.first_rank() + index,
                        attempt.placement.address(), name_resources(plan.ranks[index]),
                        printable(rank_variables(plan, attempt, index), "  "), shell_line(plan.command));
  }
  return text;
}

std::string preview(const Plan& plan, bool all_launchers) {
  const Cluster& cluster = plan.cluster;
  const int own = cluster.index.value_or(cluster.coordinates == Cluster::Coordinates::no ? 1 : 0);
  Attempt attempt{.interface = plan.options.interface, .pod_name = "random"};
  for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
    attempt.ports.push_back(cluster.start_port == 0 ? 0 : cluster.start_port + rank);
  }
  std::vector<wire::Member> members(cluster.launchers);
  for (int index = 0; index < cluster.launchers; ++index) {
    wire::Member& member = members[index];
    const bool is_listed = index < std::ssize(cluster.hosts);
    member.set_address(is_listed    ? cluster.hosts[index]
                       : index == 0 ? cluster.master.host
                                    : fmt::format("node{}", index));
    if (cluster.is_task)
      member.set_shared_host_id(is_listed ? member.address() : std::to_string(index / cluster.local_tasks));
    member.mutable_ports()->Add(attempt.ports.begin(), attempt.ports.end());
  }
  members.front().set_store_port(fixed_store_port(plan));
  const std::vector<wire::Placement> placements = place(members);
  std::string text;
  for (int index = 0; index < cluster.launchers; ++index) {
    if (index != own && !all_launchers) continue;
    attempt.placement = placements[index];
    text += describe(plan, attempt);
  }
  return text;
}

int fixed_store_port(const Plan& plan) { return plan.cluster.launchers == 1 ? plan.options.master_port : 0; }

}  // namespace paddle_dp::launcher
