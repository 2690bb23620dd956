#include "collectives/core/group.h"

namespace paddle_dp {
namespace {

void perform_reduce_scatter(Backend& backend, const Call& call, std::byte* whole, std::byte* part) {
  backend.reduce_scatter(whole, call.input_slices, part, call.reduction);
}

}  // namespace

Call reduce_scatter_call(const Communicator& world, const Tensor& whole, const Tensor& part, ReduceOp op,
                         const Lengths& lengths) {
  constexpr std::string_view name = "reduce_scatter";
  require_alike(name, whole, part);
  std::vector<Slice> slices = slices_of(name, whole, lengths, world.size());
  require_part(name, part, whole, slices[world.rank()]);
  const uint32_t hash = hash_of(slices);
  return {.id = {.count = whole.numel(),
                 .lengths = hash,
                 .kind = CallKind::reduce_scatter,
                 .dtype = whole.dtype(),
                 .op = op},
          .perform = perform_reduce_scatter,
          .output = part,
          .input = whole,
          .reduction = reduction_of(name, whole.dtype(), op, world.size()),
          .input_slices = std::move(slices)};
}

void reduce_scatter(const Communicator& world, const Tensor& whole, const Tensor& part, ReduceOp op,
                    const Lengths& lengths) {
  Call call = reduce_scatter_call(world, whole, part, op, lengths);
  world.group().run(call);
}

Work start_reduce_scatter(const Communicator& world, const Tensor& whole, const Tensor& part, ReduceOp op,
                          const Lengths& lengths) {
  return world.group().start(reduce_scatter_call(world, whole, part, op, lengths));
}

}  // namespace paddle_dp
