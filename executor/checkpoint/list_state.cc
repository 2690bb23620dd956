// Takes a checkpoint's state from a replica.
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "executor/shards/sharded_weights.h"
#include "executor/table/table_state.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

void describe_optimizers(const Replica& replica, stored::Manifest& manifest) {
  for (size_t i = 0; i < replica.optimizers.size(); ++i) {
    const Optimizer& optimizer = replica.optimizers[i];
    stored::Manifest::Optimizer& stored = *manifest.add_optimizers();
    stored.set_rule(optimizer.rule().name);
    stored.set_steps(optimizer.steps());
    stored.set_learning_rate(optimizer.base_learning_rate());
    stored.set_first_learning_rate(replica.first_learning_rates[i]);
    for (const SyncedParameter& parameter : replica.synchroniser.parameters()) {
      const int64_t steps = parameter.optimizer_number == i ? optimizer.state_of(parameter.variable).steps : 0;
      if (steps > 0) (*stored.mutable_parameter_steps())[parameter.name] = steps;
    }
  }
}

StateTensor state_of_weight(const Tensor& weight) {
  const ShardedWeight* sharded = ShardedWeight::of(weight);
  if (sharded == nullptr) return StateTensor::replicated(weight);
  return {.shape = weight.shape(), .own = sharded->own(), .is_saved_in_place = true};
}

stored::Manifest manifest_of(const Replica& replica) {
  stored::Manifest manifest;
  manifest.set_steps(replica.steps_taken);
  manifest.set_skipped_steps(replica.steps_skipped);
  manifest.set_epoch(replica.position.epoch);
  manifest.set_step_in_epoch(replica.position.step);
  manifest.set_groups(replica.groups());
  manifest.mutable_settings()->insert(replica.settings.begin(), replica.settings.end());
  manifest.mutable_metadata()->insert(replica.saving.metadata.begin(), replica.saving.metadata.end());
  stored::Manifest::LossHistory& history = *manifest.mutable_loss_history();
  if (replica.loss_history.first_loss) history.add_first_loss(*replica.loss_history.first_loss);
  history.set_running_mean(replica.loss_history.running_mean);
  history.set_lowest_mean(replica.loss_history.lowest_mean);
  history.set_healthy_steps(replica.loss_history.healthy_steps);
  if (replica.scaler) {
    const LossScaler::Progress& progress = replica.scaler->progress();
    manifest.mutable_scaler()->set_scale(progress.scale);
    manifest.mutable_scaler()->set_good_steps(progress.good_steps);
    manifest.mutable_scaler()->set_overflows_at_floor(progress.overflows_at_floor);
  }
  describe_optimizers(replica, manifest);
  for (const std::string& name : replica.synchroniser.gradient_order()) manifest.add_bucket_order(name);
  return manifest;
}

}  // namespace

TrainingState list_state(const Replica& replica) {
  TrainingState state{manifest_of(replica)};
  const auto add_below = [&](const std::string& prefix, const StateTensors& tensors) {
    for (const auto& [name, tensor] : tensors) state.tensors[prefix + name] = tensor;
  };
  for (const auto& [name, tensor] : replica.model.dense_state())
    state.tensors["model/" + name] = state_of_weight(tensor);

  StateTensors of_optimizers;
  replica.synchroniser.list_state(of_optimizers);
  for (const SyncedParameter& parameter : replica.synchroniser.parameters()) {
    if (parameter.name.starts_with(unnamed_prefix))
      of_optimizers[parameter.name] = state_of_weight(parameter.variable.value());
    if (const auto weight = state.tensors.find("model/" + parameter.name); weight != state.tensors.end()) {
      weight->second.changes = parameter.changes.rows(parameter);
      weight->second.updated = parameter.slice;
    }
  }
  for (auto& [name, tensor] : of_optimizers) tensor.is_saved_in_place = replica.synchroniser.plan().shards_parameters();
  add_below("optimizer/", of_optimizers);

  StateTensors of_tables;
  for (const NamedTable& table : keyed_tables_of(replica.model)) list_table_state(replica.world, table, of_tables);
  add_below("tables/", of_tables);

  for (const ExtraState& extra : replica.saving.extras) {
    for (const auto& [name, tensor] : extra.save())
      state.tensors[fmt::format("extras/{}/{}", extra.name, name)] = StateTensor::replicated(tensor);
  }
  for (const Companion& companion : replica.companions) {
    require(companion.replica().open_step == nullptr, "the companion '{}' cannot be saved, as it has a step open",
            companion.name());
    TrainingState other = list_state(companion.replica());
    (*state.manifest.mutable_companions())[companion.name()] = std::move(other.manifest);
    add_below(fmt::format("companions/{}/", companion.name()), other.tensors);
  }
  return state;
}

bool must_be_finite(const Replica& replica, std::string_view name) {
  const auto strip = [&](std::string_view prefix) {
    const bool has_it = name.starts_with(prefix);
    if (has_it) name.remove_prefix(prefix.size());
    return has_it;
  };
  for (const Companion& companion : replica.companions) {
    if (strip(fmt::format("companions/{}/", companion.name()))) return must_be_finite(companion.replica(), name);
  }
  return strip("optimizer/") || strip("tables/") || (strip("model/") && !replica.is_mask(std::string(name)));
}

ExtraState extra_state(std::string name, const nn::Module& module) {
  return {std::move(name), [module] { return module.state(); },
          [module](const NamedTensors& saved) { module.load_state(saved); }};
}

}  // namespace paddle_dp
