// A reduce-scatter in which the root's part is the whole tensor.
#include "collectives/core/group.h"

namespace paddle_dp {
namespace {

void perform_reduce(Backend& backend, const Call& call, std::byte* input, std::byte* output) {
  constexpr int64_t chunk_bytes = 16 << 20;  // The root's host holds one chunk from every other host.
  const auto ranks = static_cast<int>(call.input_slices.size());
  const bool is_root = call.output.numel() > 0;
  int64_t start = 0;
  do {
    const int64_t bytes = std::min(chunk_bytes, call.input.bytes() - start);
    backend.reduce_scatter(input + start, all_for(call.id.root, bytes, ranks), is_root ? output + start : output,
                           call.reduction);
  } while ((start += chunk_bytes) < call.input.bytes());
}

Call reduce_call(const Communicator& world, const Tensor& tensor, int root, ReduceOp op) {
  require_tensor("reduce", tensor);
  require_root("reduce", root, world.size());
  return {.id = {.count = tensor.numel(), .root = root, .kind = CallKind::reduce, .dtype = tensor.dtype(), .op = op},
          .perform = perform_reduce,
          .output = world.rank() == root ? tensor : nothing_like(tensor),
          .input = tensor,
          .reduction = reduction_of("reduce", tensor.dtype(), op, world.size()),
          .input_slices = all_for(root, tensor.bytes(), world.size())};
}

}  // namespace

void reduce(const Communicator& world, const Tensor& tensor, int root, ReduceOp op) {
  Call call = reduce_call(world, tensor, root, op);
  world.group().run(call);
}

Work start_reduce(const Communicator& world, const Tensor& tensor, int root, ReduceOp op) {
  return world.group().start(reduce_call(world, tensor, root, op));
}

}  // namespace paddle_dp
