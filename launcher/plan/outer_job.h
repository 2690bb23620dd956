#pragma once

#include "launcher/plan/plan.h"

namespace paddle_dp::launcher {

/// Throws `InvalidArgument` if whatever started this launcher has announced a larger job than the plan is part of. Each
/// of its processes would otherwise train a model of its own, and all would write the same files. `--standalone`
/// passes.
void require_whole_job(const Plan& plan);

}  // namespace paddle_dp::launcher
