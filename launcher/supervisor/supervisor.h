#pragma once

#include <string>

#include "launcher/plan/plan.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// Carries the plan out, with the job's other launchers, and returns the exit status.
int supervise(const Plan& plan, Signals& signals);

/// The message that announces restart number `restart`.
std::string restart_notice(const std::string& reason, int restart, const Options& options);

}  // namespace paddle_dp::launcher
