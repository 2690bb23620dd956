#pragma once

#include <fmt/core.h>

#include "tests/collectives/rank_program.h"
#include "tests/jobs/two_hosts.h"

namespace paddle_dp::test {

/// A script of this folder, run by the system's Python, for which scripts/packages installs modules.
inline Words helper_script(const std::string& name) {
  return {"/usr/bin/python3", PADDLE_DP_SOURCE_DIR "/tests/network/" + name};
}

/// The variables of one of two ranks that are started by hand.
inline Environment hand_made_rank(int rank, const std::string& master, Environment more = {}) {
  more.insert({{"RANK", std::to_string(rank)}, {"WORLD_SIZE", "2"}, {"PADDLE_MASTER", master}});
  return more;
}

/// Matches a successful run of `rank_program("twice")` on `size` ranks that prints the sum of `rank`.
inline auto summed_as(int rank, int size, const std::string& backend = "gloo") {
  const int sum = size * (size + 1) / 2;
  return Ended(0, HasSubstr(fmt::format("rank {} of {} through {}: sum {}\n", rank, size, backend, sum)));
}

}  // namespace paddle_dp::test
