#pragma once

#include "executor/checkpoint/training_state.h"
#include "executor/snapshot/region.h"

namespace paddle_dp {

/// What the ranks of a new generation find on their shelves.
struct FoundSnapshot {
  /// The newest snapshot of which they have every image between them. Reading it changes nothing.
  std::optional<StoredState> state;
  /// This rank's bank that has no part in it.
  int free_bank = 0;
  /// Whether the area belongs to a `DataParallel` that the program has yet to make.
  bool is_of_later_run = false;
  bool was_discarded = false;
  /// Without a state: the ranks whose slices are missing from the fullest one, in words, if anything is left of it.
  std::string missing;
};

/// Collective.
FoundSnapshot find_snapshot(const Communicator& world, const Area& area, int64_t run);

}  // namespace paddle_dp
