#include "collectives/algorithms/gradient_sum.h"

#include "collectives/core/group.h"

namespace paddle_dp {

Work start_gradient_sum(const Communicator& world, const Tensor& values, const Lengths& slices, bool in_background) {
  Call call = slices.empty()
                  ? all_reduce_call(world, values, ReduceOp::sum)
                  : reduce_scatter_call(world, values, own_part(world, values, slices), ReduceOp::sum, slices);
  call.reduction.may_round_partial_sums = true;
  if (in_background) return world.group().start(std::move(call));
  world.group().run(call);
  return {};
}

}  // namespace paddle_dp
