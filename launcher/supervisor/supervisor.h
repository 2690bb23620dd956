#pragma once

#include <string>

#include "launcher/plan/plan.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// Carries the plan out, with the job's other launchers, and returns the exit status.
int supervise(const Plan& plan, Signals& signals);

/// What the launchers of a job must all know: the content of `--secret_file`, else `PADDLE_DP_JOB_TOKEN`, else "".
std::string read_secret(const Options& options, const Environment& environment);

/// The message that announces restart number `restart`.
std::string restart_notice(const std::string& reason, int restart, const Options& options);

}  // namespace paddle_dp::launcher
