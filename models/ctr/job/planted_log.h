#pragma once

#include <paddle_dp/programs/datasets/lines.h>
#include <paddle_dp/random.h>

namespace paddle_dp::models {

/// A made-up click log as CSV with a header. Clicks follow one fixed model, which has a weight for every id, tastes of
/// users for items, and a term for each of the columns `planted_numeric`.
TextSource planted_log(int64_t samples, Generator rng);

inline const std::vector<std::string> planted_numeric{"price", "quality"};

}  // namespace paddle_dp::models
