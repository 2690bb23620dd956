#pragma once

#include "executor/checkpoint/folder.h"

// How ranks that see different folders come to one checkpoint.
namespace paddle_dp {

struct NewestCheckpoint {
  /// Empty if no rank had a candidate.
  std::optional<Checkpoint> checkpoint;
  /// This rank's candidates that were tried before it.
  std::vector<std::filesystem::path> damaged;
};

/// Reads a checkpoint. It throws `DamagedCheckpoint` to have an older one tried.
using CheckpointReader = std::function<Checkpoint(const std::filesystem::path&)>;

/// Collective: the newest whole checkpoint among all ranks' `candidates`, which the rank that has it sends to the
/// others. Throws if there are candidates, but only damaged ones.
NewestCheckpoint share_newest(const Communicator& world, CheckpointPaths candidates, const CheckpointReader& read);

/// Collective: the same for what the hosts see at `path`, which is one checkpoint or a folder of them.
std::optional<Checkpoint> share_newest_at(const Communicator& world, const std::filesystem::path& path,
                                          const CheckpointReader& read);

}  // namespace paddle_dp
