#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/control.pb.h"
#include "launcher/plan/cluster.h"

namespace paddle_dp::launcher {

/// The launchers that have come so far, by an id that the coordinator gives them.
using Arrivals = std::map<int, wire::Member>;

/// Why `newcomer` cannot be in one job with the `arrivals` and the coordinator's `cluster`, showing both sides.
std::optional<std::string> find_conflict(const wire::Member& newcomer, const Arrivals& arrivals,
                                         const Cluster& cluster);

/// The ids in the order of the job: launchers that asked for a place get it, and the rest fill up, the coordinator's
/// own first and then by address. `sort_ip` orders all by address.
std::vector<int> order_arrivals(const Arrivals& arrivals, bool sort_ip);

/// Names the hosts that have not come, with what to run there.
std::string name_absentees(const Arrivals& arrivals, const Cluster& cluster, const Options& options);

/// The command that starts launcher `index` of this job.
std::string command_for(int index, const Cluster& cluster, const Options& options);

}  // namespace paddle_dp::launcher
