#pragma once

#include <paddle_dp/safetensors.h>

#include "executor/state/state_tensors.h"

namespace paddle_dp {

struct StoredWeights {
  StoredTensors tensors;
  decltype(Safetensors::metadata) metadata;
};

/// Collective: as `load_checkpoint_weights`, but it only checks the tensors, and leaves them to be read.
std::optional<StoredWeights> open_checkpoint_weights(const Communicator& world, const std::filesystem::path& path,
                                                     const std::optional<EncryptionKey>& key,
                                                     const std::string& companion = "");

/// Collective: the same of the snapshot in the launchers' memory from which the next `DataParallel` will resume.
std::optional<StoredWeights> open_snapshot_weights(const Communicator& world);

}  // namespace paddle_dp
