#pragma once

#include <paddle_dp/communicator.h>

#include "imperative/optim/optimizer_state.h"

// Moving state that is spread over the ranks.
namespace paddle_dp {

/// A tensor of the given `shape`, of which this rank holds the `share` `own`.
struct SpreadTensor {
  Shape shape;
  Share share;
  Tensor own;
  /// Where all of it is wanted, on any device. A rank that leaves this undefined takes little memory.
  Tensor whole{};
};

/// Collective: fills each `whole`.
void gather_shares(const Communicator& world, std::span<const SpreadTensor> tensors);

/// Collective: leaves this rank with that share of a parameter's optimizer state, or with all of it.
void move_to_share(const Communicator& world, const Variable& parameter, OptimizerSlot& slot,
                   std::optional<Share> share);

}  // namespace paddle_dp
