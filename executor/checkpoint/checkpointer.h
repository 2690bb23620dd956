#pragma once

#include "executor/checkpoint/reader.h"
#include "executor/checkpoint/signals.h"
#include "executor/checkpoint/writer.h"

namespace paddle_dp {

/// Resumes a replica, and decides when it is saved.
class Checkpointer {
 public:
  /// Collective: restores the newest checkpoint, if there is one, unless the replica `is_restored` already.
  Checkpointer(Replica& replica, bool is_restored);

  /// Asks the replica to stop if SIGTERM has come.
  void note_sigterm();
  /// Whether this rank wants all to call `start_save` now. It may also ask the replica to stop.
  bool wants_save();
  /// Collective. Waits for the previous save, and throws on all ranks if that has failed. A step is saved only once.
  void start_save();
  /// Collective. Waits for the save that is being written, if any, and throws on all ranks if it has failed.
  void finish_write();
  /// Collective: returns when this step is on the disk, in every folder.
  void save();
  /// Collective, when training has diverged: sets aside the checkpoints that are not known to be from before the
  /// blow-up, so that the next run resumes from one that is. Returns a sentence that says how to go on.
  std::string roll_back();

 private:
  StoredState open_finite(const CheckpointLocation& location) const;
  bool resume();
  void continue_from_other_run();

  Replica& replica_;
  const CheckpointOptions& options_;
  std::optional<SignalWatch> signals_;
  std::optional<CheckpointFolder> folder_;  // Both are empty for a run that only continues from another.
  std::optional<CheckpointWriter> writer_;
  int64_t saved_step_ = -1;
};

}  // namespace paddle_dp
