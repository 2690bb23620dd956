#pragma once

#include <unordered_map>

#include <paddle_dp/optim.h>

#include "imperative/optim/share.h"
#include "runtime/kernels/update.h"

namespace paddle_dp {

/// One parameter's options and state.
struct OptimizerSlot {
  GroupOptions group;
  int64_t steps = 0;
  std::vector<Tensor> state;  ///< Made at the first update.
  /// If set, only this part is updated and has state. The gradient of a share of rows has those alone, numbered from 0.
  std::optional<Share> share{};
  /// Under DGC, the changes that this rank has not sent, as a vector. The state is then this rank's own too.
  Tensor residual{};
};

/// What one update does to one parameter, whatever the rule.
struct PlannedUpdate {
  const Variable& parameter;
  OptimizerSlot& slot;  ///< Its `steps` counts this update.
  double rate, weight_decay;
  rule::Preparation preparation;
};

/// Training ends at this many updates in a row that are not finite. One bad sample should not end it.
inline constexpr int64_t most_non_finite_steps = 5;

struct OptimizerRule {
  /// What checkpoints call it, and each tensor of a slot's `state`.
  std::string name;
  std::vector<std::string> state_names{};
  /// Whether a zero gradient changes anything.
  bool moves_idle_rows = false;
  /// Whether the first tensor of the state is a momentum.
  bool has_momentum = false;
  /// Its options besides the rate and the decay, which ranks compare.
  std::vector<double> constants{};
};

struct Optimizer::State {
  OptimizerRule rule;
  double learning_rate = 0, weight_decay = 0;
  bool lazy = false;
  Clipping clipping;
  /// Runs the optimizer's own rule.
  std::function<void(std::span<const PlannedUpdate>)> apply;

  Schedule schedule;
  int64_t steps = 0;
  int64_t skipped_in_a_row = 0;  ///< By `Optimizer::step`.
  std::vector<Variable> parameters;
  std::vector<OptimizerSlot> slots;
  std::unordered_map<const Tensor*, size_t> position_of_value;

  void add(const std::vector<Variable>& more, const GroupOptions& options);
  /// Whether a sparse gradient's update changes the rows that it lacks.
  bool updates_every_row(const OptimizerSlot& slot) const;
  /// `Optimizer::step`. Once it is settled that the update is applied, `revise` may change the plans and the gradients.
  UpdateResult step(const UpdateOptions& options, const std::function<void(std::span<PlannedUpdate>)>& revise);
  double scheduled_rate() const { return learning_rate * (schedule ? schedule(steps) : 1); }
};

}  // namespace paddle_dp
