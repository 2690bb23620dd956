#pragma once

#include <functional>

#include <paddle_dp/collectives.h>

namespace paddle_dp::test {

/// Runs `body` on every rank of each world that the suite covers: 1 to 5 ranks in shared memory.
void for_each_world(const std::function<void(const Communicator&)>& body);

}  // namespace paddle_dp::test
