#pragma once

#include <atomic>
#include <set>

#include <paddle_dp/data_parallel.h>

#include "executor/data/share.h"
#include "executor/parallel/agreement.h"
#include "executor/parallel/digests.h"
#include "executor/parallel/divergence.h"
#include "executor/parallel/gradient_flow.h"
#include "executor/parallel/layer_exchange.h"

namespace paddle_dp {

class Checkpointer;

/// What a `DataParallel` keeps from step to step.
class Replica {
 public:
  Replica(const Communicator& callers_world, const nn::Module& module, const Optimizer& its_optimizer,
          const DataParallelOptions& options);
  ~Replica();

  /// Whether the program has written to a parameter on this rank since the last step.
  bool has_edited_weights() const { return weight_versions() != versions_after_step_; }
  /// Collective in some steps, before the update, which may overwrite a difference: throws if the replicas differ.
  void compare_weights(int ranks_that_edited);
  /// Collective in some steps: the last part of a step, which keeps the replicas alike.
  void end_step(bool applied);
  std::string name_of(const Variable& parameter) const;

  /// The name of the first of the model's tensors, or of the optimizer's, that should be finite and is not; or "".
  /// Any thread may call it.
  std::string first_non_finite(const NamedTensors& tensors) const;
  /// Collective: sets aside the checkpoints from after the blow-up, and throws `Diverged` with `what` and the way on.
  [[noreturn]] void fail_diverged(const std::string& what);

  /// Collective: records `values` for checkpoints. Throws if ranks differ or, with `must_be_as_before`, if a recorded
  /// value does.
  void record_settings(const NamedValues& values, bool must_be_as_before);

  /// A group of its own, so that the caller's collectives cannot fall between buckets on some ranks only.
  const Communicator world;
  const nn::Module model;
  const Optimizer optimizer;
  const int shards;
  const Range own_shards;
  const LayerExchange layers;
  const double first_learning_rate;
  std::optional<LossScaler> scaler;
  GradientFlow flow;

  int64_t steps_taken = 0, steps_skipped = 0;
  DataPosition position;
  bool resumes_an_epoch = false;  ///< Whether the next `steps` passes over `position.step` steps.
  bool has_open_step = false;
  std::atomic<bool> stop_requested = false;
  bool was_stopped = false;
  LossHistory loss_history;
  NonFiniteSteps non_finite_steps;

  const CheckpointOptions saving;
  NamedValues settings;  ///< Those of `saving`, and those that the run has recorded since its first step.
  std::filesystem::path resumed_from;
  std::unique_ptr<Checkpointer> checkpoints;  ///< Null without a folder to save in.

 private:
  uint64_t weight_versions() const;

  std::set<std::string> masks_;  // The model's buffers and frozen parameters that were not finite to begin with.
  int64_t compare_every_;
  Digests digests_;
  uint64_t versions_after_step_ = 0;
};

}  // namespace paddle_dp
