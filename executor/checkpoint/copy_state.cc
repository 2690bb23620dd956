// Takes a checkpoint's state from the replicas.
#include <paddle_dp/ops.h>

#include "executor/checkpoint/named_slots.h"
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "executor/parallel/shares.h"

namespace paddle_dp {
namespace {

stored::Manifest manifest_of(const Replica& replica, const std::vector<NamedSlot>& slots) {
  stored::Manifest manifest;
  manifest.set_steps(replica.steps_taken);
  manifest.set_skipped_steps(replica.steps_skipped);
  manifest.set_epoch(replica.position.epoch);
  manifest.set_step_in_epoch(replica.position.step);
  manifest.set_shards(replica.shards);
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
  const Optimizer::State& optimizer = replica.optimizer.state();
  stored::Manifest::Optimizer& stored = *manifest.mutable_optimizer();
  stored.set_rule(optimizer.rule.name);
  stored.set_steps(optimizer.steps);
  stored.set_learning_rate(optimizer.learning_rate);
  stored.set_first_learning_rate(replica.first_learning_rate);
  for (const NamedSlot& named : slots) {
    if (named.slot.steps > 0) (*stored.mutable_parameter_steps())[named.name] = named.slot.steps;
  }
  for (const Variable& parameter : replica.flow.learned_order())
    manifest.add_bucket_order(slots[optimizer.position_of_value.at(&parameter.value())].name);
  return manifest;
}

// All but the tensors that are spread over the ranks. The rest are the replica's own, not copies.
Checkpoint view_of_common_state(const Replica& replica, const std::vector<NamedSlot>& slots) {
  Checkpoint checkpoint{manifest_of(replica, slots)};
  checkpoint.files[Checkpoint::model_file] = replica.model.state();
  NamedTensors& tensors = checkpoint.files[Checkpoint::optimizer_file];
  for (const NamedSlot& named : slots) {
    if (named.name.starts_with(unnamed_prefix)) tensors[named.name] = named.parameter.value();
    for (size_t i = 0; i < named.slot.state.size() && !named.slot.share; ++i)
      tensors[named.key_of(replica.optimizer.state().rule.state_names[i])] = named.slot.state[i];
  }
  for (const ExtraState& extra : replica.saving.extras) {
    for (const auto& [name, tensor] : extra.save())
      checkpoint.files[Checkpoint::extras_file][extra.name + '/' + name] = tensor;
  }
  return checkpoint;
}

// By their names in the optimizer's file.
std::map<std::string, SpreadTensor> spread_state(const Replica& replica, const std::vector<NamedSlot>& slots) {
  std::map<std::string, SpreadTensor> spread;
  for (const NamedSlot& named : slots) {
    for (size_t i = 0; named.slot.share && i < named.slot.state.size(); ++i) {
      spread[named.key_of(replica.optimizer.state().rule.state_names[i])] = {named.parameter.shape(), *named.slot.share,
                                                                             named.slot.state[i]};
    }
    if (!named.slot.residual) continue;
    const auto add_row = [&](const std::string& state_name, const Tensor& own) {
      const int64_t length = own.numel();
      spread[named.dgc_key_of(state_name)] = {
          {replica.world.size(), length}, {replica.world.rank() * length, length}, own.reshape({length})};
    };
    add_row(residual_name, named.slot.residual);
    for (size_t i = 0; i < named.slot.state.size(); ++i)
      add_row(replica.optimizer.state().rule.state_names[i], named.slot.state[i]);
  }
  return spread;
}

Tensor room_for_copy(const Tensor& last, const Shape& shape, DType dtype) {
  return last && last.shape() == shape && last.dtype() == dtype ? last : Tensor::empty(shape, dtype);
}

}  // namespace

void copy_state(const Replica& replica, Checkpoint* copy) {
  const std::vector<NamedSlot> slots = named_slots(replica);
  NamedTensors gathered;
  std::vector<SpreadTensor> spread;
  for (auto& [name, tensor] : spread_state(replica, slots)) {
    if (copy != nullptr)
      gathered[name] = tensor.whole =
          room_for_copy(copy->files[Checkpoint::optimizer_file][name], tensor.shape, tensor.own.dtype());
    spread.push_back(tensor);
  }
  gather_shares(replica.world, spread);
  if (copy == nullptr) return;
  Checkpoint state = view_of_common_state(replica, slots);
  for (auto& [file, tensors] : state.files) {
    for (auto& [name, tensor] : tensors) {
      const Tensor room = room_for_copy(copy->files[file][name], tensor.shape(), tensor.dtype());
      room.copy_from(tensor);
      tensor = room;
    }
  }
  NamedTensors& tensors = state.files[Checkpoint::optimizer_file];
  tensors.merge(gathered);
  // A run on other ranks, or without DGC, goes on from the mean of the ranks' states.
  for (const NamedSlot& named : slots) {
    if (!named.slot.residual) continue;
    for (const std::string& name : replica.optimizer.state().rule.state_names)
      tensors.at(named.key_of(name)).reshape({-1}).copy_from(mean(tensors.at(named.dgc_key_of(name)), {0}).value());
  }
  *copy = std::move(state);
}

std::string first_non_finite(const Replica& replica, const Checkpoint& checkpoint) {
  const std::string weight = replica.first_non_finite(checkpoint.files.at(Checkpoint::model_file));
  return !weight.empty() ? weight : replica.first_non_finite(checkpoint.files.at(Checkpoint::optimizer_file));
}

Checkpoint foresee_state(const Replica& replica) {
  const std::vector<NamedSlot> slots = named_slots(replica);
  Checkpoint checkpoint = view_of_common_state(replica, slots);
  for (const NamedSlot& named : slots) {
    if (!named.parameter.requires_grad()) continue;
    for (const std::string& state_name : replica.optimizer.state().rule.state_names)
      checkpoint.files[Checkpoint::optimizer_file][named.key_of(state_name)] = named.parameter.value();
  }
  return checkpoint;
}

}  // namespace paddle_dp
