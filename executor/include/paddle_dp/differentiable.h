#pragma once

#include <paddle_dp/collectives.h>
#include <paddle_dp/variable.h>

/// @file
/// Collectives that gradients flow through, for losses that compare samples across ranks. Their backward is a
/// collective too, so every rank must use the result in its loss. The gradients are those of the sum of all ranks'
/// losses, which is what a step trains.
///
/// Inside a step on the same communicator, a rank that has vetoed may leave them out, and counts as having no rows.
/// They exchange the current part only. A reproducible run refuses them, as it computes each sample group alone.

namespace paddle_dp::differentiable {

/// The ranks' rows, joined along axis 0 in the order of the ranks. The ranks may have different numbers of rows.
Variable all_gather(const Communicator& world, const Variable& rows);

/// int64[rows.size(0)]: where this rank's rows stand in the result of `all_gather`. In a contrastive loss these are
/// the labels.
Tensor gathered_positions(const Communicator& world, const Variable& rows);

/// The sum of the ranks' values, element by element.
Variable all_reduce(const Communicator& world, const Variable& values);

/// Sends `send_lengths[r]` consecutive rows to rank `r`, and returns the rows received, in the order of the ranks.
Variable all_to_all(const Communicator& world, const Variable& rows, const Lengths& send_lengths = {});

}  // namespace paddle_dp::differentiable
