#include "executor/checkpoint/training_state.h"

#include <set>

#include "executor/parallel/replica.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Names the parameters that the optimizer has and the model lacks.
constexpr std::string_view unnamed_prefix = "#";

struct NamedSlot {
  std::string name;
  const Variable& parameter;
  OptimizerSlot& slot;

  std::string key_of(const std::string& state_name) const { return name + '.' + state_name; }
};

std::vector<NamedSlot> named_slots(const Replica& replica) {
  std::unordered_map<const Tensor*, std::string> names;
  for (const auto& [name, parameter] : replica.model.named_parameters()) names[&parameter.value()] = name;
  Optimizer::State& optimizer = replica.optimizer.state();
  std::vector<NamedSlot> slots;
  for (size_t i = 0; i < optimizer.parameters.size(); ++i) {
    const std::string& name = names[&optimizer.parameters[i].value()];
    slots.push_back(
        {name.empty() ? fmt::format("{}{}", unnamed_prefix, i) : name, optimizer.parameters[i], optimizer.slots[i]});
  }
  return slots;
}

void view_optimizer(const Replica& replica, Checkpoint& checkpoint) {
  const Optimizer::State& optimizer = replica.optimizer.state();
  stored::Manifest::Optimizer& stored = *checkpoint.manifest.mutable_optimizer();
  stored.set_rule(optimizer.rule.name);
  stored.set_steps(optimizer.steps);
  stored.set_learning_rate(optimizer.learning_rate);
  stored.set_first_learning_rate(replica.first_learning_rate);
  NamedTensors& tensors = checkpoint.files[Checkpoint::optimizer_file];
  for (const NamedSlot& named : named_slots(replica)) {
    if (named.name.starts_with(unnamed_prefix)) tensors[named.name] = named.parameter.value();
    if (named.slot.steps > 0) (*stored.mutable_parameter_steps())[named.name] = named.slot.steps;
    for (size_t i = 0; i < named.slot.state.size(); ++i)
      tensors[named.key_of(optimizer.rule.state_names[i])] = named.slot.state[i];
  }
}

void require_optimizer_fits(const Replica& replica, const Checkpoint& checkpoint) {
  const OptimizerRule& rule = replica.optimizer.state().rule;
  const stored::Manifest::Optimizer& stored = checkpoint.manifest.optimizer();
  require(stored.rule() == rule.name, "its optimizer is {}, and this run's is {}", stored.rule(), rule.name);
  const NamedTensors& tensors = checkpoint.files.at(Checkpoint::optimizer_file);
  std::set<std::string> names;
  for (const NamedSlot& named : named_slots(replica)) {
    const auto require_stored = [&](const std::string& key) {
      require(tensors.contains(key) && tensors.at(key).shape() == named.parameter.shape(),
              "its optimizer has no {} of shape {}", key, named.parameter.shape());
    };
    names.insert(named.name);
    if (named.name.starts_with(unnamed_prefix)) require_stored(named.name);
    if (stored.parameter_steps().contains(named.name))
      for (const std::string& state_name : rule.state_names) require_stored(named.key_of(state_name));
  }
  for (const auto& entry : stored.parameter_steps())
    require(names.contains(entry.first), "its optimizer trains {}, and this run's does not", entry.first);
}

void restore_optimizer(const Replica& replica, const Checkpoint& checkpoint) {
  const auto& steps = checkpoint.manifest.optimizer().parameter_steps();
  const NamedTensors& tensors = checkpoint.files.at(Checkpoint::optimizer_file);
  for (const NamedSlot& named : named_slots(replica)) {
    if (named.name.starts_with(unnamed_prefix)) named.parameter.value().copy_from(tensors.at(named.name));
    named.slot = {named.slot.group, steps.contains(named.name) ? steps.at(named.name) : 0};
    if (named.slot.steps == 0) continue;
    for (const std::string& state_name : replica.optimizer.state().rule.state_names) {
      const Tensor& state = tensors.at(named.key_of(state_name));
      named.slot.state.push_back(state.to(named.parameter.dtype()).to(named.parameter.device()));
    }
  }
}

void require_same_settings(const stored::Manifest& manifest, const CheckpointOptions& options) {
  for (const auto& [name, value] : options.settings) {
    const auto stored = manifest.settings().find(name);
    if (stored == manifest.settings().end()) continue;
    require(stored->second == value,
            "{} was {}, and is now {}; to train on other batches, continue from it into a new folder", name,
            stored->second, value);
  }
}

void restore_extras(const Checkpoint& checkpoint, const std::vector<ExtraState>& extras) {
  for (const ExtraState& extra : extras) {
    NamedTensors own;
    for (const auto& [key, tensor] : checkpoint.files.at(Checkpoint::extras_file)) {
      if (key.starts_with(extra.name + '/')) own[key.substr(extra.name.size() + 1)] = tensor;
    }
    if (!own.empty()) extra.restore(own);
  }
}

}  // namespace

Checkpoint view_state(const Replica& replica, const CheckpointOptions& options) {
  Checkpoint checkpoint;
  stored::Manifest& manifest = checkpoint.manifest;
  manifest.set_steps(replica.steps_taken);
  manifest.set_skipped_steps(replica.steps_skipped);
  manifest.set_epoch(replica.position.epoch);
  manifest.set_step_in_epoch(replica.position.step);
  manifest.set_shards(replica.shards);
  manifest.mutable_settings()->insert(options.settings.begin(), options.settings.end());
  if (replica.scaler) {
    const LossScaler::Progress& progress = replica.scaler->progress();
    manifest.mutable_scaler()->set_scale(progress.scale);
    manifest.mutable_scaler()->set_good_steps(progress.good_steps);
    manifest.mutable_scaler()->set_overflows_at_floor(progress.overflows_at_floor);
  }
  checkpoint.files[Checkpoint::model_file] = replica.model.state();
  view_optimizer(replica, checkpoint);
  for (const ExtraState& extra : options.extras) {
    for (const auto& [name, tensor] : extra.save())
      checkpoint.files[Checkpoint::extras_file][extra.name + '/' + name] = tensor;
  }
  return checkpoint;
}

Checkpoint foresee_state(const Replica& replica, const CheckpointOptions& options) {
  Checkpoint checkpoint = view_state(replica, options);
  for (const NamedSlot& named : named_slots(replica)) {
    if (!named.parameter.requires_grad()) continue;
    for (const std::string& state_name : replica.optimizer.state().rule.state_names)
      checkpoint.files[Checkpoint::optimizer_file].emplace(named.key_of(state_name), named.parameter.value());
  }
  return checkpoint;
}

void restore_learning(Replica& replica, const Checkpoint& checkpoint) {
  replica.model.load_state(checkpoint.files.at(Checkpoint::model_file));
  require_optimizer_fits(replica, checkpoint);
  restore_optimizer(replica, checkpoint);
  if (!replica.scaler || !checkpoint.manifest.has_scaler()) return;
  const stored::Manifest::Scaler& scaler = checkpoint.manifest.scaler();
  replica.scaler->restore({scaler.scale(), scaler.good_steps(), scaler.overflows_at_floor()});
}

void restore_run(Replica& replica, const Checkpoint& checkpoint, const CheckpointOptions& options) {
  const stored::Manifest& manifest = checkpoint.manifest;
  restore_learning(replica, checkpoint);
  require_same_settings(manifest, options);
  const auto describe = [](int shards) {
    return shards > 0 ? fmt::format("reproducible in {} shards", shards) : "not reproducible";
  };
  require(manifest.shards() == replica.shards, "that run was {}, and this one is {}", describe(manifest.shards()),
          describe(replica.shards));
  replica.optimizer.state().steps = manifest.optimizer().steps();
  // A rate that the run has changed on its way is kept, unless the program now starts with another.
  if (manifest.optimizer().first_learning_rate() == replica.first_learning_rate)
    replica.optimizer.set_learning_rate(manifest.optimizer().learning_rate());
  replica.steps_taken = manifest.steps();
  replica.steps_skipped = manifest.skipped_steps();
  replica.position = {manifest.epoch(), manifest.step_in_epoch()};
  restore_extras(checkpoint, options.extras);
}

}  // namespace paddle_dp
