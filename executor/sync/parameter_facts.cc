#include "executor/sync/parameter_facts.h"

#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include "collectives/core/group_facts.h"
#include "executor/shards/sharded_weights.h"
#include "executor/state/agreement.h"
#include "runtime/base/restart_memory.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

// Two ranks could each update an element under another name, and only one update would be kept.
void mark_shared_memory(const std::deque<SyncedParameter>& parameters, std::vector<ParameterFacts>& facts) {
  const auto start = [&](size_t i) { return place_of(parameters[i].variable.value()); };
  const auto end = [&](size_t i) { return start(i) + parameters[i].variable.value().bytes(); };
  std::vector<size_t> order;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (start(i) != end(i)) order.push_back(i);
  }
  std::ranges::sort(order, {}, start);
  for (size_t at = 1, farthest = 0; at < order.size(); ++at) {
    if (start(order[at]) < end(order[farthest]))
      facts[order[at]].shares_memory = facts[order[farthest]].shares_memory = true;
    if (end(order[at]) > end(order[farthest])) farthest = at;
  }
}

}  // namespace

std::deque<SyncedParameter> parameters_of(const nn::Module& model, std::span<const Optimizer> optimizers) {
  const nn::NamedVariables named = model.named_parameters();
  std::unordered_map<const Tensor*, std::string> names;
  for (const auto& [name, variable] : named) names[&variable.value()] = name;
  std::unordered_set<const Tensor*> listed;
  std::deque<SyncedParameter> parameters;
  const auto add = [&](const Variable& variable, std::optional<size_t> number) {
    if (!listed.insert(&variable.value()).second) return;
    const std::string& name = names[&variable.value()];
    parameters.push_back({name.empty() ? fmt::format("{}{}", unnamed_prefix, parameters.size()) : name, variable,
                          number ? std::optional(optimizers[*number]) : std::nullopt, number});
  };
  for (size_t number = 0; number < optimizers.size(); ++number) {
    for (const Variable& variable : optimizers[number].parameters()) add(variable, number);
  }
  for (const auto& [name, variable] : named) add(variable, std::nullopt);
  return parameters;
}

std::vector<ParameterFacts> facts_of(const std::deque<SyncedParameter>& parameters,
                                     std::span<const Optimizer> optimizers) {
  std::unordered_map<const Tensor*, std::vector<std::string>> rules;
  for (const Optimizer& optimizer : optimizers) {
    for (const Variable& variable : optimizer.parameters()) rules[&variable.value()].push_back(optimizer.rule().name);
  }
  std::vector<ParameterFacts> facts;
  for (const SyncedParameter& parameter : parameters) {
    const Variable& variable = parameter.variable;
    const std::optional<Optimizer>& optimizer = parameter.optimizer;
    const ShardedWeight* sharded = ShardedWeight::of(variable.value());
    facts.push_back({.name = parameter.name,
                     .shape = variable.shape(),
                     .dtype = variable.dtype(),
                     .is_frozen = !variable.requires_grad(),
                     .is_sparse = variable.is_sparse(),
                     .optimizers = rules[&variable.value()],
                     .needs_whole_tensors = optimizer && optimizer->rule().needs_whole_tensors,
                     .updates_every_row = optimizer && optimizer->updates_every_row(variable),
                     .is_keyed = variable.keyed_rows() != nullptr,
                     .state_tensors = optimizer ? std::ssize(optimizer->rule().state) : 0,
                     .is_sharded = sharded != nullptr,
                     .is_cut = sharded != nullptr && !sharded->buffer().member(sharded->member_index()).owner});
  }
  mark_shared_memory(parameters, facts);
  return facts;
}

Hardware hardware_of(const Communicator& world) {
  const Topology& topology = topology_of(world);
  const auto is_like_own = [&](const Topology::Host& host) { return std::ssize(host.ranks) == topology.local_size(); };
  Hardware hardware{topology.host_count(), std::ranges::all_of(topology.hosts, is_like_own), world.device().is_cpu()};
  if (world.size() != 2 || hardware.hosts != 2 || settings().restart_memory.empty()) return hardware;
  const bool mirrors = is_in_elastic_job() && RestartMemory::of_launcher()->notices().snapshot_every == 1;
  hardware.ranks_mirror_each_other = sum_over_ranks(world, int64_t{mirrors ? 1 : 0}) == 2;
  return hardware;
}

}  // namespace paddle_dp
