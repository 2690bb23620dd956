#pragma once

#include <string>
#include <vector>

#include "launcher/control.pb.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {

struct RankRow {
  wire::RankState state;
  std::string host;
  /// Since its launcher last looked at it.
  Seconds age{0};
};

/// A line for each rank, and for a job that is held up a line on who holds it up. The rows are in the ranks' order.
std::string status_table(const std::vector<RankRow>& rows);

}  // namespace paddle_dp::launcher
