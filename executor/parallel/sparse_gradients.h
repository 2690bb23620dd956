#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/variable.h>

namespace paddle_dp {

/// Collective: sums the gradients of the trainable sparse ones among `parameters`, in place. A sum stays sparse unless
/// some rank has a dense gradient, as when the table is tied to a layer that only that rank used.
void sum_sparse_gradients(const Communicator& world, const std::vector<Variable>& parameters, bool in_fixed_order);

}  // namespace paddle_dp
