#pragma once

#include "executor/checkpoint/checkpoint.h"

// What a checkpoint takes from a replica, and gives back.
namespace paddle_dp {

class Replica;

/// Collective: copies the whole state into `copy`, whose CPU tensors are used again where they fit. A rank that gives
/// none only sends its shares.
void copy_state(const Replica& replica, Checkpoint* copy);

/// Tensors of the shapes and types that such a copy will have once every parameter has been updated.
Checkpoint foresee_state(const Replica& replica);

/// Collective: restores the weights, the optimizer's state and the loss scale. Throws `FileError` if they do not fit.
void restore_learning(Replica& replica, const Checkpoint& checkpoint);

/// Collective: restores those and everything else. Also throws if the checkpoint was made with other settings.
void restore_run(Replica& replica, const Checkpoint& checkpoint);

}  // namespace paddle_dp
