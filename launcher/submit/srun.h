#pragma once

#include "launcher/plan/options.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// A call of srun that starts a launcher for each task of the allocation, or one on each node.
struct SlurmStep {
  Words command;
  Environment environment;
};

/// Depends on its arguments alone. `name` is what `squeue --steps` will call the step.
SlurmStep plan_step(const Options& options, const Environment& environment, const std::string& launcher,
                    const std::string& name);

/// Inside an allocation: runs the job as a step, passes signals on to it, and returns the exit status.
int run_through_srun(const Options& options, const Environment& environment, Signals& signals);

/// Whether a launcher that would start the ranks itself should move into a step first. Slurm's SIGTERM ends the shell
/// of a batch script at once, and Slurm then kills all that the script has started, with no time to save. The tasks of
/// a step get that time. A script that ends in `exec paddle-launch` has no such shell.
bool needs_own_step(const Options& options, const Environment& environment, const Words& task_command);

/// Runs this launcher again as the one task of a step, and returns its exit status.
int run_in_own_step(const Options& options, const Environment& environment, Signals& signals);

}  // namespace paddle_dp::launcher
