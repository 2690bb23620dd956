#pragma once

#include "runtime/kernels/attention.h"

namespace paddle_dp {

/// What only the module `cuda` can know about the card and its libraries. The module fills this in as it is loaded.
struct GpuAbilities {
  /// Such as 90 for sm_90.
  int (*architecture)(int index) = nullptr;
  /// Why there is no fused kernel for `op`, or for its gradient. Empty if there is one.
  std::string (*obstacle_to_fusing)(const Attention& op, bool of_gradient) = nullptr;
};

GpuAbilities& gpu_abilities();

/// Says that a GPU takes a slow path, such as "matmul runs on a plain kernel", because of `cause`. The first time for
/// each path it is a warning, and after that it is shown by `GLOG_v=1`.
void log_fallback(std::string_view path, std::string_view cause);
/// How often this process has called that.
int64_t count_of_fallbacks();

}  // namespace paddle_dp
