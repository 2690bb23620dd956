#include <algorithm>
#include <chrono>
#include <cmath>

#include "tools/bench/bench.h"

namespace paddle_dp::bench {

double time_slowest(const Communicator& world, const std::function<void()>& action) {
  // A rank that slept in the first is awake for the second.
  barrier(world);
  barrier(world);
  const auto start = std::chrono::steady_clock::now();
  action();
  double elapsed = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  all_reduce(world, Tensor::wrap(std::span(&elapsed, 1)), ReduceOp::max);
  return elapsed;
}

double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values.at(std::lround(fraction * static_cast<double>(values.size() - 1)));
}

nlohmann::json quartiles(const std::vector<double>& values) {
  return {{"median", quantile(values, 0.5)}, {"low", quantile(values, 0.25)}, {"high", quantile(values, 0.75)}};
}

nlohmann::json paired_ratio(const std::vector<double>& theirs, const std::vector<double>& ours) {
  std::vector<double> ratios(ours.size());
  std::transform(theirs.begin(), theirs.end(), ours.begin(), ratios.begin(), std::divides<>());
  return quartiles(ratios);
}

}  // namespace paddle_dp::bench
