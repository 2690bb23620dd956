#pragma once

#include <string>

#include <paddle_dp/programs/history.h>

namespace paddle_dp::models {

/// Collective: the JSON object of `--report`. The values of `more_fields` are JSON.
std::string make_report(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                        const History& history, const Scores& scores, const std::string& scored_on,
                        const std::map<std::string, std::string>& more_fields);

}  // namespace paddle_dp::models
