#pragma once

#include <paddle_dp/data_parallel.h>
#include <paddle_dp/programs/flags.h>
#include <paddle_dp/programs/starting_point.h>

// The library's options that the flags ask for. The recipe must have filled in the flags that were left open.
namespace paddle_dp::models {

/// With its clipping and schedule. `steps_per_epoch` lets the schedule span a length given in epochs.
Optimizer optimizer_for(const Flags& flags, const std::vector<Variable>& parameters,
                        std::optional<int64_t> steps_per_epoch, bool warms_up);
DataLoaderOptions batches_for(const Flags& flags, Device device);
/// Collective. Settles `--amp auto`, notes the result for checkpoints, and applies `--tf32`. Returns what the first
/// line of output should add.
std::string settle_precision(Flags& flags, const Communicator& world, const StartingPoint& start,
                             CheckpointOptions& checkpoints);
std::optional<DType> autocast_for(const Flags& flags);
/// This one needs no recipe.
CheckpointOptions checkpoints_for(const Flags& flags);
DataParallelOptions parallel_options_for(const Flags& flags, const CheckpointOptions& checkpoints);

}  // namespace paddle_dp::models
