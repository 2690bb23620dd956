#pragma once

#include <string>

#include <paddle_dp/communicator.h>
#include <paddle_dp/stats.h>

namespace paddle_dp {

/// Collective: every rank's `StatValue`s, the library's and the program's own, as a JSON array with an object for each
/// rank. The ranks need not have the same ones.
std::string counters_as_json(const Communicator& world);

}  // namespace paddle_dp
