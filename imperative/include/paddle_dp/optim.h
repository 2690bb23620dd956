#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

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

struct UpdateOptions {
  /// What the collected gradients are multiplied by to give the true ones, such as 1 / loss scale.
  double gradient_scale = 1;
  /// Whether the caller deals with skipped updates, as a loss scaler does, so that no run of them throws.
  bool skip_overflow = false;
  /// The sum of the squares of each of `parameters()`'s collected gradients, if the caller has them already.
  std::span<const double> squared_norms{};
};

struct UpdateResult {
  /// False if the gradients' norm was not finite. Nothing has changed then.
  bool applied = true;
  /// The true gradients' global norm before clipping.
  std::optional<double> gradient_norm;
};

/// A shared handle to parameters and their optimizer state. An update unscales, clips, decays and steps each parameter
/// in one pass, and leaves the gradients as they are. A parameter without a gradient is neither updated nor decayed.
///
/// A sparse gradient gives the result of its dense form. Where that moves rows with a zero gradient (momentum, decay),
/// it takes a pass over the whole table, unless the option `lazy` limits the update to the rows that were used.
class Optimizer {
 public:
  /// Skips the update if a gradient is not finite, and throws `Diverged` when that happens five times in a row.
  UpdateResult step(const UpdateOptions& options = {}) const;
  /// Drops the gradients; no memory is written.
  void zero_grad() const;

  /// Gives some parameters their own rate and decay. Those that the optimizer lacks are added.
  void add_group(const std::vector<Variable>& parameters, const GroupOptions& options) const;
  const std::vector<Variable>& parameters() const;

  /// The rate of the next update, with the schedule.
  double learning_rate() const;
  /// The rate before the schedule.
  void set_learning_rate(double rate) const;
  void set_schedule(Schedule schedule) const;
  const Clipping& clipping() const;
  void set_clipping(const Clipping& clipping) const;
  /// Updates applied so far.
  int64_t steps() const;

  /// For the library's own use.
  struct State;
  State& state() const { return *state_; }

 protected:
  explicit Optimizer(std::shared_ptr<State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<State> state_;
};

/// `weight_decay` is an L2 penalty, added to the gradient, except in AdamW. Defaults are PyTorch's.
struct SgdOptions {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Sgd : Optimizer {
  explicit Sgd(const std::vector<Variable>& parameters, const SgdOptions& options = {});
};

struct MomentumOptions {
  double learning_rate = 1e-3;
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Momentum : Optimizer {
  explicit Momentum(const std::vector<Variable>& parameters, const MomentumOptions& options = {});
};

struct AdagradOptions {
  double learning_rate = 1e-2;
  double epsilon = 1e-10;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Adagrad : Optimizer {
  explicit Adagrad(const std::vector<Variable>& parameters, const AdagradOptions& options = {});
};

/// Adagrad on a running mean of the squares, with Paddle's defaults.
struct DecayedAdagradOptions {
  double learning_rate = 1e-2;
  double decay = 0.95;
  double epsilon = 1e-6;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct DecayedAdagrad : Optimizer {
  explicit DecayedAdagrad(const std::vector<Variable>& parameters, const DecayedAdagradOptions& options = {});
};

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<double> weight_decay{};  ///< 0 for Adam and 0.01 for AdamW by default.
  Clipping clipping{};
  bool lazy = false;
};
struct Adam : Optimizer {
  explicit Adam(const std::vector<Variable>& parameters, const AdamOptions& options = {});
};
struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Variable>& parameters, const AdamOptions& options = {});
};

}  // namespace paddle_dp
