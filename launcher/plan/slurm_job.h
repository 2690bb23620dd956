#pragma once

#include <string_view>

#include "launcher/plan/words.h"
#include "runtime/base/environment.h"

// What Slurm's variables say about this process. They need care: sbatch and srun pass on those of the step in which
// they were called, and reset only some.
namespace paddle_dp::launcher {

/// Whether this process is one of the tasks of a step, given an environment that `without_foreign_step` has cleaned.
bool in_slurm_step(const Environment& environment);

/// Whether MPICH's mpiexec has started this process and others, inside Slurm or not.
bool is_under_mpiexec(const Environment& environment);

/// The number of tasks that the job asked for, or 0 if it did not say.
int slurm_job_tasks(const Environment& environment);

/// The entry for `node` in a list such as "2(x3),1".
int slurm_tasks_on(int node, std::string_view list);

/// The command line of the process that Slurm started, of which this one is a descendant. Empty if it is unknown.
Words slurm_task_command(const Environment& environment);

/// Whether that process is the interpreter of a batch script.
bool runs_batch_script(const Words& task_command);

/// Drops the variables of a step whose tasks do not run this launcher: the step from which a batch script was
/// submitted, and the shell of `salloc` or `srun --pty`. From there, a launcher uses the whole allocation.
Environment without_foreign_step(Environment environment, const Words& task_command);

/// Drops the variables of the job that this process is in, which a job that it submits would mistake for its own.
Environment without_slurm_job(Environment environment);

}  // namespace paddle_dp::launcher
