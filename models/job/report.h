#pragma once

#include <string>

#include "models/job/history.h"

namespace paddle_dp::models {

/// Collective: the JSON object of `--report`.
std::string make_report(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                        const History& history, const Scores& scores, const std::string& scored_on);

}  // namespace paddle_dp::models
