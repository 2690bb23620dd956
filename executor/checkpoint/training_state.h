#pragma once

#include "executor/checkpoint/checkpoint.h"
#include "executor/parallel/agreement.h"

// What a checkpoint takes from a replica, and gives back.
namespace paddle_dp {

class Replica;

/// Collective: copies the whole state into `copy`, whose CPU tensors are used again where they fit. A rank that gives
/// none only sends its shares.
void copy_state(const Replica& replica, Checkpoint* copy);

/// The name of the first weight or optimizer state in the checkpoint that should be finite and is not; or "".
std::string first_non_finite(const Replica& replica, const Checkpoint& checkpoint);

/// Tensors of the shapes and types that such a copy will have once every parameter has been updated.
Checkpoint foresee_state(const Replica& replica);

/// Collective: restores the weights, the optimizer's state and the loss scale. Throws `FileError` if they do not fit.
void restore_learning(Replica& replica, const Checkpoint& checkpoint);

/// Collective: restores those and everything else. Also throws if the checkpoint was made with other settings.
void restore_run(Replica& replica, const Checkpoint& checkpoint);

/// Throws `InvalidArgument`, naming each setting that both have with different values, and the way to go on.
void require_same_settings(const NamedValues& before, const NamedValues& now);

/// Collective: if `action` throws `InvalidArgument` on any rank, all throw that the checkpoint is another run's.
void refusing_another_run(const Communicator& world, const std::string& path, const std::function<void()>& action);

}  // namespace paddle_dp
