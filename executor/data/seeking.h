#pragma once

#include <paddle_dp/data.h>

#include "executor/state/agreement.h"

namespace paddle_dp {

/// What decides a source's batches.
struct SourceDescription {
  /// The number of ranks that share the batches out.
  int ranks = 0;
  NamedValues settings;
  /// The sample groups that it splits each batch into, or 0.
  int groups = 0;
};

/// As the public `seekable`, for a source that can say what its batches depend on, and split them into groups.
BatchSource seekable(std::function<BatchSource(int64_t first_step, int groups)> open, SourceDescription description);

/// The settings of such a source, if `world`'s ranks share it. Otherwise there are none.
NamedValues settings_of(const BatchSource& source, const Communicator& world);

/// Makes such a source, if it is unread, give its batches in that many sample groups. Throws if it has another number.
void split_into_groups(BatchSource& source, int groups);

}  // namespace paddle_dp
