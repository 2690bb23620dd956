#pragma once

#include <functional>
#include <vector>

#include "tests/support/ranks.h"

namespace paddle_dp::test {

/// Runs `body` on every rank of each world that the suite covers. Ranks are threads, in shared memory and across Gloo.
/// Under mpirun they are the five processes that it started, across MPI.
void for_each_world(const std::function<void(const Communicator&)>& body);

/// Threads that behave as if rank `r` were on the host `hosts[r]`, with Gloo on loopback between those.
void run_hosts(const std::vector<int>& hosts, const std::function<void(Communicator)>& body,
               const CommunicatorOptions& options = {});

}  // namespace paddle_dp::test
