#pragma once

#include <paddle_dp/data_parallel.h>

#include "executor/parallel/agreement.h"

// The settings that decide a run's result, in words, so that ranks can compare them.
namespace paddle_dp {

/// Of the optimizer's next update.
NamedValues settings_of(const Optimizer& optimizer);
NamedValues settings_of(const DataParallelOptions& options);

/// Sixteen bits that follow what a program may change between steps: the rates, the decay and the clipping.
uint16_t digest_of_rates(const Optimizer& optimizer);

}  // namespace paddle_dp
