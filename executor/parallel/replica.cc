#include "executor/parallel/replica.h"

#include <set>

#include <paddle_dp/stats.h>

#include "executor/checkpoint/checkpointer.h"
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/run_settings.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

StatValue<int64_t> skipped_steps("skipped_steps");

// First of all, because ranks with other options would go on to make other collectives.
Communicator agreeing_group(const Communicator& world, const Optimizer& optimizer, const DataParallelOptions& options) {
  Communicator group = world.split(0);
  NamedValues settings = settings_of(options);
  settings.merge(settings_of(optimizer));
  require_same_on_all_ranks(group, settings);
  return group;
}

}  // namespace

Replica::Replica(const Communicator& callers_world, const nn::Module& module, const Optimizer& its_optimizer,
                 const DataParallelOptions& options)
    : world(agreeing_group(callers_world, its_optimizer, options)),
      model(module),
      optimizer(its_optimizer),
      shards(options.shards),
      own_shards(shards_of_rank(shards, world.rank(), world.size())),
      layers(world, shards == 0 ? module : nn::Module()),
      first_learning_rate(optimizer.state().learning_rate),
      scaler(options.scaler),
      flow(world, optimizer, options),
      saving(options.checkpoints),
      settings(saving.settings),
      compare_every_(options.compare_every) {
  constexpr int most_shards = 1 << 16;
  require(shards == 0 || (std::has_single_bit(static_cast<unsigned>(shards)) && shards > 0 && shards <= most_shards),
          "a reproducible run needs a power of two of shards, up to {}, not {}", most_shards, shards);
  if (!scaler && options.compression.dtype == float16) scaler.emplace();  // Its range is as narrow on a link.
  std::set<const void*> shared;
  const auto share = [&](const std::string& name, const Tensor& tensor) {
    require(tensor.device() == world.device(),
            "DataParallel: {} is on {}, but this rank trains on {}; call to(world.device())", name, tensor.device(),
            world.device());
    if (shared.insert(tensor.address()).second) broadcast(world, tensor);
  };
  for (const auto& [name, tensor] : model.state()) share(name, tensor);
  for (const Variable& parameter : optimizer.parameters()) share("a parameter", parameter.value());
  for (const nn::NamedVariables& variables : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& [name, variable] : variables) {
      if (is_finite(variable.value())) continue;
      require(!variable.requires_grad(), "DataParallel: the initial {} is not finite", name);
      masks_.insert(name);
    }
  }
  if (!saving.folder.empty() || !saving.continue_from.empty()) checkpoints = std::make_unique<Checkpointer>(*this);
  if (saving.folder.empty()) checkpoints = nullptr;
  flow.prepare(steps_taken);
  versions_after_step_ = weight_versions();
}

Replica::~Replica() { checkpoints = nullptr; }  // First, because its thread reads the other members.

uint64_t Replica::weight_versions() const {
  uint64_t total = 0;
  for (const Variable& parameter : optimizer.parameters()) total += parameter.value().version();
  return total;
}

void Replica::compare_weights(int ranks_that_edited) {
  if (world.size() == 1 || compare_every_ == 0) return;
  const int64_t step = steps_taken + 1;
  if (ranks_that_edited % world.size() != 0) return Digests().compare_next(world, model, step, INT64_MAX);
  constexpr int64_t elements_at_a_time = 1 << 21;
  if (step % compare_every_ == 0) digests_.compare_next(world, model, step, elements_at_a_time);
}

void Replica::end_step(bool applied) {
  ++steps_taken;
  ++position.step;
  steps_skipped += applied ? 0 : 1;
  if (!applied) skipped_steps.increase();
  optimizer.zero_grad();
  versions_after_step_ = weight_versions();
  if (shards > 0 && applied) {
    for (const auto& [name, buffer] : model.named_buffers()) broadcast(world, buffer.value());
  }
}

std::string Replica::name_of(const Variable& parameter) const {
  for (const auto& [name, candidate] : model.named_parameters()) {
    if (candidate.is(parameter)) return name;
  }
  return to_string(parameter.value());
}

std::string Replica::first_non_finite(const NamedTensors& tensors) const {
  for (const auto& [name, tensor] : tensors) {
    if (!masks_.contains(name) && !is_finite(tensor)) return name;
  }
  return "";
}

void Replica::fail_diverged(const std::string& what) {
  optimizer.zero_grad();
  const std::string way_on =
      checkpoints ? checkpoints->roll_back() : "If the data is right, train again with a lower learning rate";
  wait_until_all_know(world);
  fail<Diverged>("training has diverged: {}. {}", what, way_on);
}

void Replica::record_settings(const NamedValues& values, bool must_be_as_before) {
  require_same_on_all_ranks(world, values);
  if (must_be_as_before) refusing_another_run(world, resumed_from, [&] { require_same_settings(settings, values); });
  for (const auto& [name, value] : values) settings[name] = value;
}

}  // namespace paddle_dp
