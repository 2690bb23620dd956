#pragma once

#include "launcher/supervisor/keeper.h"
#include "launcher/supervisor/signals.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {

/// Runs `srun`, whose step is called `step_name`, and returns its exit status. Call it before any thread is started.
///
/// srun answers SIGTERM, SIGHUP and SIGQUIT by killing its tasks, which then cannot save. So it must never get them,
/// although Slurm sends SIGTERM to a batch script's process, its process group or all its descendants, as the cluster
/// is configured. srun therefore runs under an orphan in a session of its own, to which this process reports its
/// signals. The orphan has Slurm deliver them to the tasks, and lets srun kill those only when `grace` has run out. The
/// death of this process counts as SIGTERM.
int guard_step(Child srun, const std::string& step_name, Seconds grace, Signals& signals);

}  // namespace paddle_dp::launcher
