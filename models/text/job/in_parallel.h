#pragma once

#include <algorithm>
#include <future>
#include <vector>

#include <paddle_dp/device.h>

#include "runtime/base/range.h"

namespace paddle_dp::models {

/// The results of `make(i)` for `i` from 0 up to `count`, made on this process's `cpu_threads`. Of several exceptions,
/// that of the lowest `i` is thrown.
template <class Make>
auto make_in_parallel(size_t count, const Make& make) {
  std::vector<decltype(make(size_t{0}))> results(count);
  const auto threads = std::min<int64_t>(cpu_threads(), static_cast<int64_t>(count));
  std::vector<std::future<void>> workers;
  for (int64_t thread = 0; thread < threads; ++thread) {
    workers.push_back(
        std::async(std::launch::async, [&, own = Range{0, static_cast<int64_t>(count)}.share(thread, threads)] {
          for (int64_t i = own.first; i < own.first + own.length; ++i) results[i] = make(i);
        }));
  }
  for (std::future<void>& worker : workers) worker.get();
  return results;
}

}  // namespace paddle_dp::models
