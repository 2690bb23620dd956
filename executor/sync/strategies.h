#pragma once

#include "executor/sync/parameter_sync.h"

// The strategies that `make_plan` chooses from. Each is defined in the source of its name.
namespace paddle_dp {

extern const Strategy averaged_strategy;
extern const Strategy dgc_strategy;
extern const Strategy frozen_strategy;
extern const Strategy keyed_strategy;
extern const Strategy replicated_strategy;
extern const Strategy replicated_rows_strategy;
extern const Strategy sharded_parameters_strategy;
extern const Strategy sharded_rows_strategy;
extern const Strategy sharded_update_strategy;

}  // namespace paddle_dp
