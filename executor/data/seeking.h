#pragma once

#include <paddle_dp/data.h>

#include "executor/parallel/agreement.h"

namespace paddle_dp {

/// What decides a source's batches.
struct SourceDescription {
  /// The number of ranks that share the batches out.
  int ranks = 0;
  NamedValues settings;
};

/// As the public `seekable`, for a source that can say what its batches depend on.
BatchSource seekable(std::function<BatchSource(int64_t first_step)> open, SourceDescription description);

/// The settings of such a source, if `world`'s ranks share it. Otherwise there are none.
NamedValues settings_of(const BatchSource& source, const Communicator& world);

}  // namespace paddle_dp
