#pragma once

#include <string>

#include "launcher/plan/options.h"

namespace paddle_dp::launcher {

/// A batch script that asks for what the options need, and runs `launcher` with them inside the allocation.
std::string batch_script(const Options& options, const std::string& launcher);

/// Writes the batch script into the log folder, and becomes `sbatch`. Returns only from a dry run.
void submit_to_slurm(const Options& options, const Environment& environment);

}  // namespace paddle_dp::launcher
