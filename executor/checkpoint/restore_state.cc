// Gives a checkpoint's state back to a replica.
#include <set>

#include <paddle_dp/ops.h>

#include "executor/checkpoint/named_slots.h"
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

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

// Each rank takes its own residual and state. On another number of ranks it takes the mean residual: the weights move
// by the mean of what the ranks send, so that shares out what was held back.
void restore_unsent(const Replica& replica, const Checkpoint& checkpoint) {
  const NamedTensors& tensors = checkpoint.files.at(Checkpoint::optimizer_file);
  const Communicator& world = replica.world;
  const std::vector<std::string>& state_names = replica.optimizer.state().rule.state_names;
  for (const NamedSlot& named : named_slots(replica)) {
    if (!tensors.contains(named.dgc_key_of(residual_name))) continue;
    const auto own_of = [&](const std::string& state_name) {
      const std::string key = named.dgc_key_of(state_name);
      require(tensors.contains(key) && tensors.at(key).rank() == 2 &&
                  tensors.at(key).size(1) == named.parameter.value().numel(),
              "its optimizer has no {} with a row for each rank", key);
      const Tensor& all = tensors.at(key);
      const Tensor own = all.size(0) == world.size() ? all.slice(0, world.rank(), 1) : mean(all, {0}).value();
      return own.reshape(named.parameter.shape()).to(named.parameter.dtype()).clone().to(world.device());
    };
    named.slot.residual = own_of(residual_name).reshape({-1});
    for (size_t i = 0; i < named.slot.state.size(); ++i) named.slot.state[i] = own_of(state_names[i]);
  }
}

void restore_bucket_order(Replica& replica, const stored::Manifest& manifest) {
  std::map<std::string, Variable> parameters;
  for (const NamedSlot& named : named_slots(replica)) parameters[named.name] = named.parameter;
  std::vector<Variable> order;
  for (const std::string& name : manifest.bucket_order()) {
    if (parameters.contains(name)) order.push_back(parameters.at(name));
  }
  replica.flow.restart(std::move(order));
}

// A checkpoint without a history is not known to be healthy, but those before it have outlasted many steps.
LossHistory loss_history_in(const stored::Manifest& manifest) {
  if (!manifest.has_loss_history()) return {.healthy_steps = manifest.steps() - 1};
  const stored::Manifest::LossHistory& stored = manifest.loss_history();
  return {stored.first_loss().empty() ? std::nullopt : std::optional(stored.first_loss(0)), stored.running_mean(),
          stored.lowest_mean(), stored.healthy_steps()};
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

void take_learning(Replica& replica, const Checkpoint& checkpoint) {
  replica.model.load_state(checkpoint.files.at(Checkpoint::model_file));
  require_optimizer_fits(replica, checkpoint);
  restore_optimizer(replica, checkpoint);
  restore_unsent(replica, checkpoint);
  restore_bucket_order(replica, checkpoint.manifest);
  if (!replica.scaler || !checkpoint.manifest.has_scaler()) return;
  const stored::Manifest::Scaler& scaler = checkpoint.manifest.scaler();
  replica.scaler->restore({scaler.scale(), scaler.good_steps(), scaler.overflows_at_floor()});
}

void take_run(Replica& replica, const Checkpoint& checkpoint) {
  const stored::Manifest& manifest = checkpoint.manifest;
  NamedValues settings(manifest.settings().begin(), manifest.settings().end());
  require_same_settings(settings, replica.saving.settings);
  take_learning(replica, checkpoint);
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
  replica.resumes_an_epoch = true;
  replica.loss_history = loss_history_in(manifest);
  replica.non_finite_steps.clear();
  settings.insert(replica.saving.settings.begin(), replica.saving.settings.end());
  replica.settings = std::move(settings);
  restore_extras(checkpoint, replica.saving.extras);
}

}  // namespace

void require_same_settings(const NamedValues& before, const NamedValues& now) {
  std::string changes;
  for (const auto& [name, value] : now) {
    const auto old = before.find(name);
    if (old != before.end() && old->second != value)
      changes += fmt::format("{} was {}, and is now {}; ", name, old->second, value);
  }
  require(changes.empty(),
          "{}to start afresh, use a new checkpoint folder; to go on from these weights, also name the old one as "
          "--continue-from (in a program, continue_from)",
          changes);
}

void refusing_another_run(const Communicator& world, const std::string& path, const std::function<void()>& action) {
  all_or_none(world, [&] {
    try {
      action();
    } catch (const InvalidArgument& error) {
      fail<FileError>("{}: is the checkpoint of another run: {}", path.empty() ? "the restored state" : path,
                      error.what());
    }
  });
}

void restore_learning(Replica& replica, const Checkpoint& checkpoint) {
  refusing_another_run(replica.world, checkpoint.path, [&] { take_learning(replica, checkpoint); });
}

void restore_run(Replica& replica, const Checkpoint& checkpoint) {
  refusing_another_run(replica.world, checkpoint.path, [&] { take_run(replica, checkpoint); });
}

}  // namespace paddle_dp
