#pragma once

#include <filesystem>

#include "executor/checkpoint/training_state.h"

namespace paddle_dp {

/// Where a checkpoint lies.
struct CheckpointLocation {
  /// The ranks that see it, among which its files are shared out.
  std::vector<int> readers;
  /// As this rank sees it, if it is one of them.
  std::filesystem::path path;
};

struct ReadOptions {
  std::optional<EncryptionKey> key{};
  /// If there are any, only the files of these sections are opened, and a plain checkpoint is taken even with a key.
  std::vector<std::string> only_sections{};
};

/// Collective: checks every file of a checkpoint of any version, and returns a way to read it. No rank holds more than
/// a few megabytes of it at a time. All ranks throw `DamagedCheckpoint`, or another `FileError` for a whole checkpoint
/// that this build or key cannot read.
StoredState open_checkpoint(const Communicator& world, const CheckpointLocation& location, const ReadOptions& options);

}  // namespace paddle_dp
