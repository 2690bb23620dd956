#pragma once

#include <atomic>
#include <set>

#include <paddle_dp/data_parallel.h>

#include "executor/parallel/digests.h"
#include "executor/parallel/divergence.h"
#include "executor/state/agreement.h"
#include "executor/step/card_commit.h"
#include "executor/step/exchange.h"
#include "executor/step/part_capture.h"
#include "executor/step/step_buffers.h"
#include "executor/sync/synchroniser.h"

namespace paddle_dp {

class Checkpointer;
class Snapshots;

/// What a `DataParallel` keeps from step to step: one rank's copy of the model, and of the run's counters.
class Replica {
 public:
  Replica(const Communicator& programs_world, const nn::Module& module, std::vector<Optimizer> its_optimizers,
          const DataParallelOptions& options);
  ~Replica();

  /// The sample groups of a reproducible run, or 0.
  int groups() const { return synchroniser.plan().groups; }
  void require_same_groups(const Replica& other) const;

  /// Whether the program has written to a parameter or a buffer on this rank since the last step.
  bool has_edited_model() const { return versions() != versions_after_step_; }
  /// Collective in some steps, before the update, which may overwrite a difference: throws if the replicas differ.
  void compare_replicas(int ranks_that_edited);
  /// The same for the merged buffers, which differ during a step, and so are compared between steps.
  bool has_edited_merged_buffers() const { return merged_versions() != merged_versions_after_step_; }
  void compare_merged_buffers();
  /// Its own, and those of the other replicas on the program's communicator, whose models may run in its steps.
  ModelBuffers buffers_in_steps() const;
  /// Has its steps, and those of these other replicas, recorded again before they are next replayed.
  void doubt_recordings() const;
  void end_step(bool applied);

  /// Whether the model's tensor of this name was not finite to begin with, as a mask is. Any thread may call it.
  bool is_mask(const std::string& name) const { return masks_.contains(name); }
  /// Collective: sets aside the checkpoints from after the blow-up, and throws `Diverged` with `what` and the way on.
  [[noreturn]] void fail_diverged(const std::string& what);

  /// Whether a keyed table, its own or a companion's, has nearly filled this rank's memory. A companion says no.
  bool is_short_of_memory() const;
  /// Collective, between steps: saves a checkpoint if it can, and throws `DeviceError`.
  [[noreturn]] void fail_short_of_memory();

  /// Collective: records `values` for checkpoints. Throws if ranks differ or, with `must_be_as_before`, if a recorded
  /// value does.
  void record_settings(const NamedValues& values, bool must_be_as_before);

  /// A group of its own, so that the program's collectives cannot fall between buckets on some ranks only.
  const Communicator world;
  const nn::Module model;
  const ModelBuffers buffers;
  const std::vector<Optimizer> optimizers;
  /// Of each optimizer, as the program began with it.
  std::vector<double> first_learning_rates;
  StepExchange exchange;
  Synchroniser synchroniser;
  std::optional<PartCapture> capture;     ///< Empty if that option is off.
  std::optional<CardCommit> card_commit;  ///< Only on a GPU, with that option.
  std::optional<LossScaler> scaler;
  const std::vector<Companion> companions;
  /// For the opening votes. Companions use their leader's, so that ranks that open different models' steps meet.
  Communicator openings;
  int64_t model_number = 0;  ///< Among its leader's companions, from 1.

  int64_t steps_taken = 0, steps_skipped = 0;
  DataPosition position;
  bool resumes_an_epoch = false;  ///< Whether the next `steps` passes over `position.step` steps.
  Transaction* open_step = nullptr;
  std::atomic<bool> stop_requested = false;
  bool was_stopped = false;
  LossHistory loss_history;
  NonFiniteSteps non_finite_steps;

  const CheckpointOptions saving;
  NamedValues settings;  ///< Those of `saving`, and those that the run has recorded since its first step.
  std::filesystem::path resumed_from;
  std::unique_ptr<Checkpointer> checkpoints;  ///< Null without a folder to save in.
  std::unique_ptr<Snapshots> snapshots;       ///< Null unless the launcher keeps them.

 private:
  void require_fit_companions() const;
  void resume();
  void follow(Replica* leader, int64_t number);
  void broadcast_initial_state(bool moves_to_device);
  uint64_t versions() const;
  uint64_t merged_versions() const;

  Replica* leader_ = nullptr;  // The replica that has this one as a companion.
  std::set<std::string> masks_;
  int64_t compare_every_;
  Digests digests_;
  uint64_t versions_after_step_ = 0, merged_versions_after_step_ = 0;
};

}  // namespace paddle_dp
