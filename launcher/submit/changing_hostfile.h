#pragma once

#include "launcher/plan/options.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// Runs an elastic job on whichever hosts `--hostfile` lists as time goes on, and returns the exit status. Each host
/// gets a launcher through an mpirun of its own, since mpirun ends with the first host that it loses.
int follow_hostfile(const Options& options, const Environment& environment, Signals& signals);

}  // namespace paddle_dp::launcher
