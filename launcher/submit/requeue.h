#pragma once

#include <string>

#include "launcher/plan/options.h"

namespace paddle_dp::launcher {

/// Lines of bash that run the launcher's `command` in a batch script, for `--requeue_before`. On SIGUSR1, Slurm's
/// warning of the time limit, they stop the ranks, which then save, and queue the job again.
///
/// A job that does not resume would be queued for ever. So the ranks note the step at which they begin, and a job that
/// began no later than its previous run is not queued again. Where that is unknown, the restarts are counted.
std::string requeuing_script(const Options& options, const Words& command);

}  // namespace paddle_dp::launcher
