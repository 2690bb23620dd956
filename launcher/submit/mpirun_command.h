#pragma once

#include "launcher/plan/hostfile.h"
#include "launcher/plan/options.h"

// How a launcher has mpirun start others on the hosts of a host file.
namespace paddle_dp::launcher {

/// Of a name such as "me@gpu07".
std::string without_user(const std::string& host);

/// This host's address as those hosts can reach it.
std::string address_for(const std::vector<HostSlots>& hosts);

/// mpirun's own, with a new secret for the job.
Environment mpirun_environment(const Options& options, Environment environment);

/// Starts a launcher for each slot. They get this one's flags, with the `added` ones in place of any of their names.
Words mpirun_command(const Options& options, const Environment& environment, const std::vector<HostSlots>& hosts,
                     const Words& added);

}  // namespace paddle_dp::launcher
