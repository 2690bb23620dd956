#pragma once

#include "executor/checkpoint/folder.h"

// How ranks that see different files come to one result.
namespace paddle_dp {

/// Collective: runs `action`. If it throws on any rank, all throw a `FileError` with the first such rank's message.
void all_or_none(const Communicator& world, const std::function<void()>& action);

struct NewestCheckpoint {
  /// Empty if no rank had a candidate.
  std::optional<Checkpoint> checkpoint;
  /// This rank's candidates that were tried before it.
  std::vector<std::filesystem::path> damaged;
};

/// Collective: the newest whole checkpoint among all ranks' `candidates`, which the rank that has it sends to the
/// others. Throws if there are candidates, but only damaged ones.
NewestCheckpoint share_newest(const Communicator& world, CheckpointPaths candidates,
                              const std::optional<EncryptionKey>& key);

}  // namespace paddle_dp
