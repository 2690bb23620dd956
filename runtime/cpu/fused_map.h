#pragma once

#include "runtime/cpu/map_driver.h"
#include "runtime/kernels/fused_map.h"

namespace paddle_dp {

/// `loops` has the float32 loop of each function in `fn::All`.
void run_fused_map(const FusedMap& op, std::span<const MapLoop> loops);

}  // namespace paddle_dp
