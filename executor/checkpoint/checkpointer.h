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
  /// Collective: returns when this step is on every keeper's disk.
  void save();

 private:
  bool resume();
  void continue_from_other_run();
  void finish_write();
  void write_in_background(std::function<void()> work);

  Replica& replica_;
  const CheckpointOptions& options_;
  std::optional<SignalWatch> signals_;
  std::optional<CheckpointFolder> folder_;  // On keepers only.
  int64_t saved_step_ = -1;
  Checkpoint snapshot_;  // The writer's while it runs. Its memory serves every save.
  std::atomic<bool> write_failed_ = false;
  std::future<void> write_;
};

}  // namespace paddle_dp
