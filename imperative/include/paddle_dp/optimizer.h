#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <paddle_dp/update_rule.h>
#include <paddle_dp/variable.h>

namespace paddle_dp {

/// Limits on the true gradient, applied in the order of the fields. 0 is no limit.
struct Clipping {
  double global_norm = 0;  ///< Of all gradients together.
  double norm = 0;         ///< Of each parameter's gradient.
  double value = 0;        ///< Of each element.
};

/// What the learning rate is multiplied by, given the number of updates so far.
using Schedule = std::function<double(int64_t step)>;

/// These rise from 0 to 1 over `warmup` updates, then fall to `final_factor` at update `steps`.
Schedule linear_schedule(int64_t steps, int64_t warmup = 0, double final_factor = 0);
Schedule cosine_schedule(int64_t steps, int64_t warmup = 0, double final_factor = 0);
/// Multiplies by `factor` after every `interval` updates.
Schedule step_schedule(int64_t interval, double factor);

struct GroupOptions {
  double learning_rate_factor = 1;
  std::optional<double> weight_decay;  ///< The optimizer's by default.
};

struct OptimizerOptions {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};

struct UpdateOptions {
  /// What the collected gradients are multiplied by to give the true ones, such as 1 / loss scale.
  double gradient_scale = 1;
  /// Whether the caller deals with skipped updates, as a loss scaler does, so that no run of them throws.
  bool skip_overflow = false;
};

struct UpdateResult {
  /// False if the gradients' norm was not finite. Nothing has changed then.
  bool applied = true;
  /// The true gradients' global norm before clipping.
  std::optional<double> gradient_norm;
};

/// Training ends at this many updates in a row that are not finite. One bad sample should not end it.
inline constexpr int64_t most_non_finite_steps = 5;

/// What an optimizer keeps for one parameter.
struct ParameterState {
  /// The updates that the parameter has had.
  int64_t steps = 0;
  /// One for each name in `UpdateRule::state`, or none before the first update.
  std::vector<Tensor> tensors{};
  /// Empty if the tensors are ordinary ones in the parameter's shape. A caller of `Optimizer::apply` that keeps state
  /// for only a piece of the parameter describes that piece here. The optimizer does not read the description.
  std::any layout{};
};

/// One entry of `Optimizer::apply`.
struct WeightGradient {
  Variable parameter;
  /// The parameter's value, or the piece of it that the parameter's state is kept for. A piece is contiguous, or is a
  /// matrix of evenly spaced rows with a sparse gradient.
  Tensor weight;
  /// Of `weight`. A sparse one is merged.
  Gradient gradient;
  /// Of the whole parameter's gradient.
  double squared_norm = 0;
  /// A factor on the gradient that clipping does not see.
  double factor = 1;
};

/// A shared handle to parameters and their optimizer state. An update unscales, clips, decays and steps each parameter,
/// and leaves the gradients as they are. A parameter without a gradient is neither updated nor decayed.
///
/// A sparse gradient gives the result of its dense form. Where that moves rows with a zero gradient (momentum, decay),
/// it takes a pass over the whole table, unless the option `lazy` limits the update to the rows that were used.
class Optimizer {
 public:
  /// An optimizer with a rule of your own. `optim.h` has the usual ones.
  Optimizer(const std::vector<Variable>& parameters, UpdateRule rule, const OptimizerOptions& options = {});

  /// Skips the update if a gradient is not finite, and throws `Diverged` when that happens five times in a row.
  UpdateResult step(const UpdateOptions& options = {}) const;
  /// Drops the gradients; no memory is written.
  void zero_grad() const;

  /// Gives some parameters their own rate and decay. Those that the optimizer lacks are added.
  void add_group(const std::vector<Variable>& parameters, const GroupOptions& options) const;
  const std::vector<Variable>& parameters() const;
  /// With the weight decay always set.
  GroupOptions group_of(const Variable& parameter) const;

  /// The rate of the next update, with the schedule.
  double learning_rate() const;
  /// The rate before the schedule.
  double base_learning_rate() const;
  void set_learning_rate(double rate) const;
  void set_schedule(Schedule schedule) const;
  const Clipping& clipping() const;
  void set_clipping(const Clipping& clipping) const;
  /// Updates applied so far, which is the schedule's position.
  int64_t steps() const;
  void set_steps(int64_t steps) const;

  /// @name For code that sums the gradients and stores the state itself, as `DataParallel` does
  /// @{
  const UpdateRule& rule() const;
  bool is_lazy() const;
  /// Whether an update from a sparse gradient changes the rows that the gradient lacks.
  bool updates_every_row(const Variable& parameter) const;
  /// The tensors are the optimizer's own, not copies.
  ParameterState state_of(const Variable& parameter) const;
  void set_state(const Variable& parameter, ParameterState state) const;
  /// One update from the given gradients, which `gradient_scale` turns into the true ones. `norm` is the true
  /// gradients' global norm, for clipping. It may cover the gradients of other optimizers too.
  void apply(std::span<const WeightGradient> gradients, double gradient_scale, double norm) const;
  /// @}

  struct State;

 protected:
  explicit Optimizer(std::shared_ptr<State> state) : state_(std::move(state)) {}

 private:
  friend class GatedUpdate;
  std::shared_ptr<State> state_;
};

}  // namespace paddle_dp
