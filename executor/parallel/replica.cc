#include "executor/parallel/replica.h"

#include <mutex>

#include <paddle_dp/stats.h>

#include "executor/checkpoint/checkpointer.h"
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/run_settings.h"
#include "executor/shards/sharded_weights.h"
#include "executor/snapshot/snapshots.h"
#include "executor/table/keyed_rows.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

StatValue<int64_t> skipped_steps("skipped_steps");

// In the order in which they were made. That is collective, so the order is the same on all ranks.
std::mutex living_replicas_mutex;
std::vector<Replica*> living_replicas;

// First of all, because ranks with other options would go on to make other collectives.
Communicator agreeing_group(const Communicator& world, std::span<const Optimizer> optimizers,
                            const DataParallelOptions& options) {
  require(!optimizers.empty(), "a DataParallel needs at least one optimizer");
  Communicator group = world.split(0);
  NamedValues settings = settings_of(options);
  settings.merge(settings_of(optimizers));
  require_same_on_all_ranks(group, settings);
  return group;
}

}  // namespace

Replica::Replica(const Communicator& programs_world, const nn::Module& module, std::vector<Optimizer> its_optimizers,
                 const DataParallelOptions& options)
    : world(agreeing_group(programs_world, its_optimizers, options)),
      model(module),
      buffers(model),
      optimizers(std::move(its_optimizers)),
      exchange(programs_world, world, model, options.shards > 0),
      synchroniser(world, exchange, model, optimizers, options),
      scaler(options.scaler),
      companions(options.companions),
      openings(companions.empty() ? world : world.split(0)),
      saving(options.checkpoints),
      settings(saving.settings),
      compare_every_(options.compare_every) {
  for (const Optimizer& optimizer : optimizers) first_learning_rates.push_back(optimizer.base_learning_rate());
  if (!scaler && synchroniser.plan().needs_scaler) scaler.emplace();
  if (options.capture) capture.emplace(world.device(), synchroniser);
  if (options.capture && world.device().kind == DeviceKind::gpu) card_commit.emplace(world, synchroniser, optimizers);
  require_fit_companions();
  broadcast_initial_state(shards_parameters(options));
  resume();
  synchroniser.prepare(steps_taken);
  versions_after_step_ = versions();
  for (int64_t number = 1; const Companion& companion : companions) companion.replica().follow(this, number++);
  const std::scoped_lock lock(living_replicas_mutex);
  living_replicas.push_back(this);
}

Replica::~Replica() {
  checkpoints = nullptr;  // First, because its thread reads the other members.
  for (const Companion& companion : companions) companion.replica().follow(nullptr, 0);
  const std::scoped_lock lock(living_replicas_mutex);
  std::erase(living_replicas, this);
}

// A snapshot is taken with every regular checkpoint, so it is never much older than the newest.
void Replica::resume() {
  snapshots = Snapshots::open(*this);
  const bool is_restored = snapshots && snapshots->resume();
  if (!saving.folder.empty() || !saving.continue_from.empty())
    checkpoints = std::make_unique<Checkpointer>(*this, is_restored);
  if (saving.folder.empty()) checkpoints = nullptr;
  if (snapshots) snapshots->begin();
}

void Replica::follow(Replica* leader, int64_t number) {
  snapshots = nullptr;  // The leader's hold its state.
  leader_ = leader;
  openings = leader != nullptr ? leader->openings : world;
  model_number = number;
}

void Replica::require_same_groups(const Replica& other) const {
  require(
      other.groups() == groups(),
      "models that train on the same batches need the same DataParallelOptions::shards, but one has {} and another {}",
      groups(), other.groups());
}

ModelBuffers Replica::buffers_in_steps() const {
  ModelBuffers all = buffers;
  const std::scoped_lock lock(living_replicas_mutex);
  for (const Replica* other : living_replicas) {
    if (other != this && exchange.is_beside(other->exchange)) all.add(other->buffers);
  }
  return all;
}

void Replica::doubt_recordings() const {
  const std::scoped_lock lock(living_replicas_mutex);
  for (Replica* other : living_replicas) {
    if (other->capture && exchange.is_beside(other->exchange)) other->capture->doubt_all();
  }
}

void Replica::require_fit_companions() const {
  std::set<std::string> names;
  for (const Companion& companion : companions) {
    const std::string& name = companion.name();
    const Replica& other = companion.replica();
    require(!name.empty() && name.find('/') == std::string::npos && names.insert(name).second,
            "each companion needs a name of its own, without a slash, not '{}'", name);
    require(other.world.size() == world.size() && other.world.rank() == world.rank(),
            "the companion '{}' runs on other ranks than this DataParallel", name);
    require(!other.checkpoints && other.leader_ == nullptr && other.companions.empty(),
            "the companion '{}' has checkpoints or companions already; give those to one DataParallel", name);
    require_same_groups(other);
  }
}

// Sharded weights have had their turn.
void Replica::broadcast_initial_state(bool moves_to_device) {
  nn::NamedVariables variables = model.named_parameters();
  std::ranges::copy(model.named_buffers(), std::back_inserter(variables));
  std::ranges::sort(variables, {}, &nn::NamedVariables::value_type::first);  // Ranks may add them in any order.
  const size_t of_model = variables.size();
  for (const SyncedParameter& parameter : synchroniser.parameters()) {
    if (parameter.name.starts_with(unnamed_prefix)) variables.emplace_back("a parameter", parameter.variable);
  }
  std::set<const void*> sent;
  for (size_t i = 0; const auto& [name, variable] : variables) {
    const bool is_in_model = i++ < of_model;
    const Tensor& tensor = variable.value();
    if (ShardedWeight::of(tensor) != nullptr) continue;
    require(moves_to_device || tensor.device() == world.device(),
            "DataParallel: {} is on {}, but this rank trains on {}; call to(world.device())", name, tensor.device(),
            world.device());
    autograd::replace_value(variable, with_memory(tensor).to(world.device()));
    if (sent.insert(tensor.address()).second) broadcast(world, tensor);
    if (!is_in_model || is_finite(tensor)) continue;
    require(!variable.requires_grad(), "DataParallel: the initial {} is not finite", name);
    masks_.insert(name);
  }
  empty_cache(cpu);  // Of deferred weights as they were read.
}

uint64_t Replica::versions() const {
  uint64_t total = 0;
  for (const SyncedParameter& parameter : synchroniser.parameters()) total += parameter.variable.value().version();
  for (const auto& [name, buffer] : buffers.equal) total += buffer.value().version();
  return total;
}

uint64_t Replica::merged_versions() const {
  uint64_t total = 0;
  for (const auto& [buffer, merge] : buffers.merged) total += buffer.value().version();
  return total;
}

void Replica::compare_merged_buffers() {
  if (world.size() == 1 || compare_every_ == 0 || buffers.merged.empty()) return;
  Digests().compare_next(world, model.named_buffers(), steps_taken + 1, INT64_MAX);
}

void Replica::compare_replicas(int ranks_that_edited) {
  const int64_t step = steps_taken + 1;
  const bool is_suspect = ranks_that_edited % world.size() != 0;
  if (world.size() == 1 || compare_every_ == 0 || (!is_suspect && step % compare_every_ != 0)) return;
  nn::NamedVariables tensors = model.named_parameters();
  std::erase_if(tensors, [](const auto& entry) { return ShardedWeight::of(entry.second.value()) != nullptr; });
  tensors.insert(tensors.end(), buffers.equal.begin(), buffers.equal.end());
  constexpr int64_t elements_at_a_time = 1 << 21;
  is_suspect ? Digests().compare_next(world, tensors, step, INT64_MAX)
             : digests_.compare_next(world, tensors, step, elements_at_a_time);
}

void Replica::end_step(bool applied) {
  ++steps_taken;
  ++position.step;
  steps_skipped += applied ? 0 : 1;
  if (!applied) skipped_steps.increase();
  merged_versions_after_step_ = merged_versions();
  versions_after_step_ = versions();
}

void Replica::fail_diverged(const std::string& what) {
  const Replica& leader = leader_ != nullptr ? *leader_ : *this;
  Checkpointer* saver = leader.checkpoints.get();
  // The snapshot may be from after the blow-up. An elastic job without a folder had better fail than start again.
  if (leader.snapshots && (saver != nullptr || !is_in_elastic_job())) leader.snapshots->discard();
  const std::string way_on =
      saver != nullptr ? saver->roll_back() : "If the data is right, train again with a lower learning rate";
  wait_until_all_know(world);
  fail<Diverged>("training has diverged: {}. {}", what, way_on);
}

bool Replica::is_short_of_memory() const {
  const auto has_full_table = [](const Replica& replica) {
    return std::ranges::any_of(replica.synchroniser.parameters(), [](const SyncedParameter& parameter) {
      return parameter.variable.keyed_rows() != nullptr && parameter.variable.keyed_rows()->is_short_of_memory;
    });
  };
  return leader_ == nullptr &&
         (has_full_table(*this) || std::ranges::any_of(companions, has_full_table, &Companion::replica));
}

void Replica::fail_short_of_memory() {
  const std::vector<int64_t> are_short = number_of_each_rank(world, is_short_of_memory() ? 1 : 0);
  if (checkpoints) checkpoints->save();
  wait_until_all_know(world);
  fail<DeviceError>(
      "after step {}, the keyed tables have nearly filled the memory of rank {}. {}. Give the table a limit "
      "(--table-memory; in a program, max_bytes), admit fewer ids (--min-count), or use more hosts",
      steps_taken, std::ranges::find(are_short, 1) - are_short.begin(),
      checkpoints ? "That step is saved in " + saving.folder.string() : "There is no checkpoint folder to save in");
}

void Replica::record_settings(const NamedValues& values, bool must_be_as_before) {
  require_same_on_all_ranks(world, values);
  if (must_be_as_before) refusing_another_run(world, resumed_from, [&] { require_same_settings(settings, values); });
  for (const auto& [name, value] : values) settings[name] = value;
}

}  // namespace paddle_dp
