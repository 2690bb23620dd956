#include "collectives/core/group.h"

namespace paddle_dp {
namespace {

Call broadcast_call(const Communicator& world, const Tensor& tensor, int root) {
  require_tensor("broadcast", tensor);
  require_root("broadcast", root, world.size());
  return {.id = {.count = tensor.numel(), .root = root, .kind = CallKind::broadcast, .dtype = tensor.dtype()},
          .perform = [](Backend& backend, const Call& call, std::byte*,
                        std::byte* data) { backend.broadcast(data, call.output.bytes(), call.id.root); },
          .output = tensor};
}

}  // namespace

void broadcast(const Communicator& world, const Tensor& tensor, int root) {
  Call call = broadcast_call(world, tensor, root);
  world.group().run(call);
}

Work start_broadcast(const Communicator& world, const Tensor& tensor, int root) {
  return world.group().start(broadcast_call(world, tensor, root));
}

}  // namespace paddle_dp
