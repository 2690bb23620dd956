#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include <paddle_dp/device.h>

#include "runtime/cpu/spin_control.h"

namespace paddle_dp {

/// Calls `body(first, last)` on ranges that cover [0, count), on several threads if there is enough work. `cost` is
/// about the elements that one index touches. `body` must not throw, and no result may depend on the ranges.
template <class Body>
void parallel_for(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t least_work_for_a_thread = 1 << 15;
  const int64_t most_threads = cpu_threads();
  // This comes before the test for enough work, since oneDNN's kernels use the same threads.
  if (most_threads > 1) spin_only_on_an_idle_host();
  const int64_t threads = std::min({most_threads, count, count * cost / least_work_for_a_thread});
  if (threads <= 1) return body(int64_t{0}, count);
#pragma omp parallel for num_threads(threads)
  for (int64_t part = 0; part < threads; ++part) body(count * part / threads, count * (part + 1) / threads);
}

}  // namespace paddle_dp
