#pragma once

#include <deque>
#include <span>

#include <paddle_dp/data.h>

#include "executor/sync/synced_parameter.h"

namespace paddle_dp {

/// What one rank has seen of a step that was not finite, before anything was summed.
struct OwnEvidence {
  std::span<const Batch> parts;
  double loss = 0;
  /// Known only if the step was watched: buckets are summed in place, which overwrites a rank's own gradients.
  bool has_bad_gradient = false;
};

/// Whether any of this rank's own gradients is not finite.
bool has_non_finite_gradient(const std::deque<SyncedParameter>& parameters);

/// Collective: the rank on which the trouble began, in words, or "" if no rank has seen any. A bad input counts before
/// a bad loss, and that before a bad gradient, because a synchronised batch norm hands one rank's NaN to all.
std::string place_of_origin(const Communicator& world, const OwnEvidence& evidence);

}  // namespace paddle_dp
