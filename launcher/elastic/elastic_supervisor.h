#pragma once

#include "launcher/plan/plan.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

/// Takes part in an elastic job until that ends or this host leaves it, and returns the exit status.
int supervise_elastic(const Plan& plan, Signals& signals);

}  // namespace paddle_dp::launcher
