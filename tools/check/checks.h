#pragma once

#include <string>
#include <vector>

#include <paddle_dp/communicator.h>

// Each check is collective, and runs on `world.device()`.
namespace paddle_dp::check {

struct Findings {
  /// What was tried, in a few words.
  std::string scope;
  /// What went wrong on this rank.
  std::vector<std::string> faults;

  /// Notes a fault of `what` unless `actual` is within `tolerance` of `expected`, relative to its largest value or 1.
  void compare(const std::string& what, const Tensor& actual, const Tensor& expected, double tolerance);
};

Findings check_kernels(const Communicator& world);
Findings check_fast_paths(const Communicator& world);
Findings check_collectives(const Communicator& world);
Findings check_training(const Communicator& world);
Findings check_replay(const Communicator& world);

}  // namespace paddle_dp::check
