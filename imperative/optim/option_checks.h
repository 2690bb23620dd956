#pragma once

#include <paddle_dp/optimizer.h>

#include "runtime/base/check.h"

// What the shipped optimizers do with their options.
namespace paddle_dp {

inline void require_fraction(std::string_view name, double value) {
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {}", name, value);
}

inline void require_epsilon(double epsilon) { require(epsilon > 0, "epsilon must be positive, not {}", epsilon); }

OptimizerOptions common_options(const auto& options) {
  OptimizerOptions common{options.learning_rate, options.weight_decay, options.clipping};
  if constexpr (requires { options.lazy; }) common.lazy = options.lazy;
  return common;
}

}  // namespace paddle_dp
