#pragma once

#include <paddle_dp/communicator.h>

namespace paddle_dp {

/// Runs `action`, and tells the other ranks why if it fails.
template <class Action>
auto sharing_failure(const Communicator& world, const Action& action) try {
  return action();
} catch (const CommunicationError&) {
  throw;
} catch (const Diverged&) {  // All ranks throw it together, and the program may go on.
  throw;
} catch (const std::exception& error) {
  world.abort(error.what());
  throw;
}

}  // namespace paddle_dp
