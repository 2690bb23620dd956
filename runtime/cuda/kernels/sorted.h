#pragma once

#include "runtime/kernels/portable.h"

namespace paddle_dp::cuda {

/// The last position below `count` whose number is at most `wanted`, or else 0.
PADDLE_DP_PORTABLE int64_t last_at_most(const int64_t* sorted, int64_t count, int64_t wanted) {
  int64_t low = 0;
  while (count - low > 1) {
    const int64_t middle = low + (count - low) / 2;
    if (sorted[middle] <= wanted) {
      low = middle;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace paddle_dp::cuda
