#pragma once

#include <paddle_dp/data_parallel.h>

#include "executor/state/agreement.h"

// The settings that decide a run's result, in words, so that ranks can compare them.
namespace paddle_dp {

/// Of the optimizers' next update.
NamedValues settings_of(std::span<const Optimizer> optimizers);
NamedValues settings_of(const DataParallelOptions& options);

/// Sixteen bits that follow what a program may change between steps: the rates, the decay and the clipping.
uint16_t digest_of_rates(std::span<const Optimizer> optimizers);

}  // namespace paddle_dp
