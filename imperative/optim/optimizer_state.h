#pragma once

#include <unordered_map>

#include <paddle_dp/optimizer.h>

#include "imperative/optim/gated_update.h"
#include "runtime/kernels/update_rules.h"

namespace paddle_dp {

/// What one update does to one parameter, whatever the rule.
struct PlannedUpdate {
  const WeightGradient& given;
  ParameterState& state;  ///< Its tensors exist.
  int64_t step;           ///< The parameter's updates, including this one.
  double rate, weight_decay;
  /// How the given gradient becomes the one that the rule sees.
  rule::Preparation preparation;
  /// Whether the rows that a sparse gradient lacks are updated too.
  bool every_row;
};

/// Runs an optimizer's rule on all the parameters of one update.
using RuleRunner = std::function<void(const UpdateRule&, std::span<const PlannedUpdate>)>;

/// The runner for a rule that has `apply`. It prepares each gradient, and gathers and scatters the rows of a table.
void run_with_apply(const UpdateRule& rule, std::span<const PlannedUpdate> updates);

struct Optimizer::State {
  /// Throws if the options are out of range, or do not suit the rule.
  State(const std::vector<Variable>& its_parameters, UpdateRule its_rule, RuleRunner its_runner,
        const OptimizerOptions& its_options);

  struct Slot {
    GroupOptions group;
    ParameterState state;
  };

  void add(const std::vector<Variable>& more, const GroupOptions& group);
  /// Throws if the optimizer does not have the parameter.
  Slot& slot_of(const Variable& parameter);
  /// The next update of `optimizer`, whose state this is. `scale_of` turns a gradient into the true, clipped one.
  std::vector<PlannedUpdate> plan(const Optimizer& optimizer, std::span<const WeightGradient> gradients,
                                  const std::function<double(const WeightGradient&)>& scale_of);

  UpdateRule rule;
  RuleRunner runner;
  /// Null unless the rule is a kernel.
  std::function<GatedUpdate::Kernel(std::span<const PlannedUpdate>)> gated_kernel;
  OptimizerOptions options;
  Schedule schedule;
  int64_t steps = 0;
  int64_t skipped_in_a_row = 0;  ///< By `Optimizer::step`.
  std::vector<Variable> parameters;
  std::unordered_map<const Tensor*, Slot> slots;  ///< By the address of the parameter's value.
};

}  // namespace paddle_dp
