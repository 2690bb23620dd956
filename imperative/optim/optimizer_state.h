#pragma once

#include <unordered_map>

#include <paddle_dp/optim.h>

#include "runtime/kernels/update.h"

namespace paddle_dp {

/// One parameter's options and state.
struct OptimizerSlot {
  GroupOptions group;
  int64_t steps = 0;
  std::vector<Tensor> state;  ///< Made at the first update.
};

/// What one update does to one parameter, whatever the rule.
struct PlannedUpdate {
  const Variable& parameter;
  OptimizerSlot& slot;  ///< Its `steps` counts this update.
  double rate, weight_decay;
  rule::Preparation preparation;
};

/// What checkpoints call a rule, and each tensor of a slot's `state`.
struct OptimizerRule {
  std::string name;
  std::vector<std::string> state_names{};
};

struct Optimizer::State {
  OptimizerRule rule;
  double learning_rate = 0, weight_decay = 0;
  Clipping clipping;
  /// Runs the optimizer's own rule.
  std::function<void(std::span<const PlannedUpdate>)> apply;

  Schedule schedule;
  int64_t steps = 0;
  std::vector<Variable> parameters;
  std::vector<OptimizerSlot> slots;
  std::unordered_map<const Tensor*, size_t> position_of_value;

  void add(const std::vector<Variable>& more, const GroupOptions& options);
};

}  // namespace paddle_dp
