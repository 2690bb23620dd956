#pragma once

#include "executor/checkpoint/checkpoint.h"

// What a checkpoint takes from a replica, and gives back.
namespace paddle_dp {

class Replica;

/// Its tensors are the replica's own, not copies.
Checkpoint view_state(const Replica& replica, const CheckpointOptions& options);

/// The same, with a parameter standing in for each tensor of state that the optimizer has yet to make for it.
Checkpoint foresee_state(const Replica& replica, const CheckpointOptions& options);

/// Restores the weights, the optimizer's state and the loss scale. Throws `InvalidArgument` if they do not fit.
void restore_learning(Replica& replica, const Checkpoint& checkpoint);

/// Restores those and everything else. Also throws if the checkpoint was made with other settings.
void restore_run(Replica& replica, const Checkpoint& checkpoint, const CheckpointOptions& options);

}  // namespace paddle_dp
