#include "executor/shards/shard_parameters.h"

#include "executor/shards/sharded_weights.h"
#include "executor/state/agreement.h"
#include "runtime/base/check.h"
#include "runtime/core/deferred.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

void store_initial_values(const Communicator& world, const SyncedParameter& parameter, const ShardedWeight& target) {
  const Tensor& value = parameter.variable.value();
  const std::optional<TensorRecipe> recipe = recipe_of(value);
  const auto digest = static_cast<int64_t>(recipe ? recipe->digest.value_or(0) : 0);
  const bool all_have_same_recipe = std::ranges::count(number_of_each_rank(world, digest), digest) == world.size();
  if (all_have_same_recipe && digest != 0) return target.buffer().store(target.member_index(), recipe->make);

  Tensor whole;
  all_or_none(world, [&] { whole = recipe ? recipe->make({0, value.numel()}) : with_memory(value); });
  whole = whole.reshape({value.numel()}).to(cpu);
  broadcast(world, whole);
  require(is_finite(whole), "DataParallel: the initial {} is not finite", parameter.name);
  target.buffer().store(target.member_index(), [&](Range part) { return whole.slice(0, part.first, part.length); });
}

}  // namespace

void shard_parameters(const Communicator& programs_world, const Communicator& world, const Plan& plan,
                      const std::deque<SyncedParameter>& parameters) {
  std::map<std::tuple<int, DType, bool, bool>, std::vector<size_t>> buffers;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ParameterFacts& facts = plan.parameters[i];
    const Placement& placement = plan.placements[i];
    if (placement.block && ShardedWeight::of(parameters[i].variable.value()) == nullptr)
      buffers[{*placement.block, facts.dtype, facts.is_frozen, placement.owner.has_value()}].push_back(i);
  }
  if (buffers.empty()) return;

  const auto weights = std::make_shared<ShardedWeights>(programs_world, world, plan.ranks_for_a_copy < plan.ranks);
  for (auto& [kind, indices] : buffers) {
    std::ranges::stable_sort(indices, {}, [&](size_t i) { return plan.placements[i].owner; });
    std::vector<FlatWeights::Member> members;
    for (const size_t i : indices)
      members.push_back({parameters[i].name, plan.parameters[i].shape, plan.placements[i].owner});
    const std::vector<Tensor> tensors = weights->add_buffer(std::get<int>(kind), members, std::get<DType>(kind));
    for (size_t member = 0; member < members.size(); ++member) {
      const SyncedParameter& parameter = parameters[indices[member]];
      store_initial_values(world, parameter, *ShardedWeight::of(tensors[member]));
      autograd::replace_value(parameter.variable, tensors[member]);
    }
  }
  weights->end_change();
  empty_cache(cpu);  // Of the whole tensors.
  empty_cache(world.device());
}

}  // namespace paddle_dp
