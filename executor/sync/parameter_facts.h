#pragma once

#include <deque>

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>

#include "executor/sync/plan.h"
#include "executor/sync/synced_parameter.h"

namespace paddle_dp {

/// The parameters of the optimizers, in their order, and then the model's others. Each is listed once.
std::deque<SyncedParameter> parameters_of(const nn::Module& model, std::span<const Optimizer> optimizers);

/// What `make_plan` needs to know of them.
std::vector<ParameterFacts> facts_of(const std::deque<SyncedParameter>& parameters,
                                     std::span<const Optimizer> optimizers);
/// Collective.
Hardware hardware_of(const Communicator& world);

}  // namespace paddle_dp
