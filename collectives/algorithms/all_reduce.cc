#include "collectives/core/group.h"

namespace paddle_dp {

Call all_reduce_call(const Communicator& world, const Tensor& tensor, ReduceOp op) {
  require_tensor("all_reduce", tensor);
  return {.id = {.count = tensor.numel(), .kind = CallKind::all_reduce, .dtype = tensor.dtype(), .op = op},
          .perform = [](Backend& backend, const Call& call, std::byte*,
                        std::byte* data) { backend.all_reduce(data, call.output.bytes(), call.reduction); },
          .output = tensor,
          .reduction = reduction_of("all_reduce", tensor.dtype(), op, world.size())};
}

void all_reduce(const Communicator& world, const Tensor& tensor, ReduceOp op) {
  Call call = all_reduce_call(world, tensor, op);
  world.group().run(call);
}

Work start_all_reduce(const Communicator& world, const Tensor& tensor, ReduceOp op) {
  return world.group().start(all_reduce_call(world, tensor, op));
}

}  // namespace paddle_dp
