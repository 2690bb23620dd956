#pragma once

#include <paddle_dp/communicator.h>

#include "executor/checkpoint/checkpoint.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Where checkpoints lie, by their steps.
using CheckpointPaths = std::map<int64_t, std::filesystem::path>;

/// The finished checkpoints in `folder`, which need not exist.
CheckpointPaths list_checkpoints(const std::filesystem::path& folder);

/// A folder of checkpoints, locked against other jobs. A checkpoint gets its name when it is whole and loses it before
/// it is deleted, so whatever a kill cuts short is recognised, and is cleared away by the next job.
class CheckpointFolder {
 public:
  /// Collective. Gives the folder to exactly one of the ranks that see the same one: to rank 0 if it is among them.
  static std::optional<CheckpointFolder> claim(const Communicator& world, const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  /// Writes `checkpoint`, and only then deletes all but the newest `keep`.
  void add(const Checkpoint& checkpoint, const std::optional<EncryptionKey>& key, int64_t keep) const;
  /// Gives a damaged checkpoint a name under which it is neither read nor deleted.
  static void set_aside(const std::filesystem::path& checkpoint);

 private:
  explicit CheckpointFolder(std::filesystem::path path);

  std::filesystem::path path_;
  FileDescriptor lock_;
};

}  // namespace paddle_dp
