#pragma once

#include "executor/checkpoint/folder.h"
#include "executor/checkpoint/reader.h"

// How ranks that see different folders come to one checkpoint.
namespace paddle_dp {

struct NewestCheckpoint {
  /// Empty if no rank had a candidate.
  std::optional<StoredState> state;
  /// This rank's candidates that were tried before it.
  std::vector<std::filesystem::path> damaged;
};

/// Collective: opens a checkpoint. It throws `DamagedCheckpoint` on all ranks to have an older one tried.
using CheckpointOpener = std::function<StoredState(const CheckpointLocation&)>;

/// Collective: the newest whole checkpoint in the ranks' folders. Throws if there are only damaged ones.
NewestCheckpoint find_newest(const Communicator& world, const CheckpointFolder& folder, const CheckpointOpener& open);

/// Collective: the same for what the hosts see at `path`, which is one checkpoint or a folder of them.
std::optional<StoredState> find_newest_at(const Communicator& world, const std::filesystem::path& path,
                                          const CheckpointOpener& open);

}  // namespace paddle_dp
