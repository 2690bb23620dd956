#pragma once

#include <deque>

#include "executor/sync/plan.h"
#include "executor/sync/synced_parameter.h"

namespace paddle_dp {

/// Collective: shards the parameters that the plan has put into blocks, unless they are sharded already. They get rank
/// 0's values, which may be on any device, or deferred. A rank holds at most one whole tensor besides its slices.
void shard_parameters(const Communicator& programs_world, const Communicator& world, const Plan& plan,
                      const std::deque<SyncedParameter>& parameters);

}  // namespace paddle_dp
