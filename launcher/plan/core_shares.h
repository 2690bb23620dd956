#pragma once

#include <vector>

#include "launcher/plan/hardware.h"

namespace paddle_dp::launcher {

struct CoreShare {
  /// Empty if the rank is not bound.
  Cpus cpus;
  /// How many threads it should run.
  int cores = 1;
  /// Whether a cgroup's quota makes those fewer than the cores that it sees.
  bool is_throttled = false;
};

/// Gives each rank whole, neighbouring cores of its own, from those near its card where these suffice. `near_cpus` has
/// an entry for each rank, empty where that is unknown. With more ranks than cores, none is bound.
std::vector<CoreShare> share_cores(const std::vector<Cpus>& cores, const std::vector<Cpus>& near_cpus);

}  // namespace paddle_dp::launcher
