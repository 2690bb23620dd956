#pragma once

#include "launcher/plan/options.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// Runs the job on the hosts of `--hostfile`, and returns the exit status.
///
/// mpirun starts a launcher for each rank, whose one child inherits its identity and so can use MPI. This process
/// coordinates them, so that logs, signals, causes and lost hosts are handled as on any other route. MPI cannot be
/// started twice, so a restart calls mpirun again.
int run_through_mpirun(const Options& options, const Environment& environment, Signals& signals);

}  // namespace paddle_dp::launcher
