#pragma once

#include <paddle_dp/module.h>

#include "executor/checkpoint/manifest.h"
#include "executor/state/agreement.h"
#include "executor/state/state_tensors.h"

// What a checkpoint takes from a replica, and gives back. The rest of this folder sees nothing else of a run.
namespace paddle_dp {

class Replica;

/// The whole state of a run between two steps, as one rank has it. The manifest is the same on all ranks.
struct TrainingState {
  stored::Manifest manifest;
  StateTensors tensors;
};

/// The same as it has been stored, by any number of ranks.
struct StoredState {
  stored::Manifest manifest;
  StoredTensors tensors;
  /// For messages.
  std::string path;
};

/// Collective: that of the replica and of its companions. The tensors are their own, not copies.
TrainingState list_state(const Replica& replica);

/// Whether the state's tensor of this name is a weight or optimizer state, and no mask. Any thread may call it.
bool must_be_finite(const Replica& replica, std::string_view name);

/// Collective: stored weights for `load_dense_state`, which reads those that the model has sharded one at a time.
NamedTensors read_weights_for(const nn::Module& model, const StoredTensors& stored);

/// Collective: restores the weights, the optimizers' state and the loss scale. Throws `FileError` if they do not fit.
void restore_learning(Replica& replica, const StoredState& state);

/// Collective: restores those and everything else. Also throws if the checkpoint was made with other settings.
void restore_run(Replica& replica, const StoredState& state);

/// Throws `InvalidArgument`, naming each setting that both have with different values, and the way to go on.
void require_same_settings(const NamedValues& before, const NamedValues& now);

/// Collective: if `action` throws `InvalidArgument` on any rank, all throw that the checkpoint is another run's.
void refusing_another_run(const Communicator& world, const std::string& path, const std::function<void()>& action);

}  // namespace paddle_dp
