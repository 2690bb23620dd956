#pragma once

#include <paddle_dp/trainer.h>

namespace paddle_dp::models {

/// Collective, when training has ended: tries the final weights on the first steps of `training`, and throws `Diverged`
/// if they have blown up. Nothing in the model changes.
void check_final_weights(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                         const Task& task, const BatchSource& training);

}  // namespace paddle_dp::models
