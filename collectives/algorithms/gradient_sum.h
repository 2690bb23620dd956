#pragma once

#include <paddle_dp/collectives.h>

namespace paddle_dp {

/// Collective: sums `values` in place, in whatever order the back end likes. With `slices` it is a reduce-scatter, and
/// otherwise an all-reduce. With `in_background`, it returns before the sum is done.
///
/// Unlike in the public collectives, 16-bit values travel in 16 bits even where that rounds every partial sum, as in
/// NCCL. Whoever has compressed gradients wants the bytes saved.
Work start_gradient_sum(const Communicator& world, const Tensor& values, const Lengths& slices, bool in_background);

}  // namespace paddle_dp
