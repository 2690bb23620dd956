#pragma once

#include <future>

#include "executor/checkpoint/folder.h"
#include "executor/checkpoint/signals.h"

namespace paddle_dp {

class Replica;

/// Resumes a replica, and saves it between steps. Of the ranks that share a folder, one is its keeper: it copies the
/// state while the others go on, and writes the copy on a thread of its own.
class Checkpointer {
 public:
  /// Collective: restores the newest checkpoint, if there is one.
  explicit Checkpointer(Replica& replica);
  ~Checkpointer();

  /// Whether this rank wants all to call `start_save` now. It may also ask the replica to stop.
  bool wants_save();
  /// Collective. Waits for the previous save, and throws on all ranks if that has failed. A step is saved only once.
  void start_save();
  /// Collective. Waits for the save that is being written, if any, and throws on all ranks if it has failed.
  void finish_write();
  /// Collective: returns when this step is on every keeper's disk.
  void save();
  /// Collective, when training has diverged: sets aside the checkpoints that are not known to be from before the
  /// blow-up, so that the next run resumes from one that is. Returns a sentence that says how to go on.
  std::string roll_back();

 private:
  Checkpoint read_finite(const std::filesystem::path& path) const;
  bool resume();
  void continue_from_other_run();
  void write_in_background(std::function<void()> work);

  Replica& replica_;
  const CheckpointOptions& options_;
  std::optional<SignalWatch> signals_;
  std::optional<CheckpointFolder> folder_;  // On keepers only.
  int64_t saved_step_ = -1;
  Checkpoint snapshot_;          // The writer's while it runs. Its memory serves every save.
  std::string non_finite_name_;  // The writer's too: the tensor for which it has refused the snapshot.
  std::atomic<bool> write_failed_ = false;
  std::future<void> write_;
};

}  // namespace paddle_dp
