#pragma once

#include <paddle_dp/communicator.h>

#include "executor/checkpoint/checkpoint.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Where checkpoints lie, by their steps.
using CheckpointPaths = std::map<int64_t, std::filesystem::path>;

/// The finished checkpoints in `folder`, which need not exist.
CheckpointPaths list_checkpoints(const std::filesystem::path& folder);

/// The step of the newest of `checkpoints` that is not after `step`, or -1.
int64_t newest_up_to(const CheckpointPaths& checkpoints, int64_t step);

/// A folder of checkpoints, locked against other jobs. A checkpoint gets its name when it is whole and loses it before
/// it is deleted, so whatever a kill cuts short is recognised, and is cleared away by the next job.
class CheckpointFolder {
 public:
  /// Collective. Gives the folder to exactly one of the ranks that see the same one: to rank 0 if it is among them.
  static std::optional<CheckpointFolder> claim(const Communicator& world, const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  /// Writes `checkpoint`, and only then deletes all but the newest `keep` and the newest one from before any blow-up.
  /// Throws if another job has saved here meanwhile, which a file system without working locks lets happen.
  void add(const Checkpoint& checkpoint, const std::optional<EncryptionKey>& key, int64_t keep);
  /// Adds `suffix` to a checkpoint's name, so that it is neither read nor deleted.
  static void set_aside(const std::filesystem::path& checkpoint, std::string_view suffix);

 private:
  explicit CheckpointFolder(std::filesystem::path path);

  std::filesystem::path path_;
  FileDescriptor lock_;
  CheckpointPaths known_;  // What was here at the start, and what this job has added.
};

}  // namespace paddle_dp
