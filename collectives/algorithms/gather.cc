// Gather and its reverse, scatter: all-to-alls in which only the root receives, or only the root sends.
#include "collectives/core/group.h"

namespace paddle_dp {
namespace {

Call rooted_call(CallKind kind, const Communicator& world, const Tensor& part, const Tensor& whole, int root,
                 const Lengths& lengths) {
  const std::string_view name = traits_of(kind).name.data();
  require_tensor(name, part);
  require_root(name, root, world.size());
  Call call{.id = {.root = root, .kind = kind, .dtype = part.dtype()},
            .perform = perform_all_to_all,
            .output = nothing_like(part),
            .input = part,
            .input_slices = all_for(root, part.bytes(), world.size()),
            .output_slices = std::vector<Slice>(world.size())};
  if (world.rank() == root) {
    require_alike(name, part, whole);
    call.output = whole;
    call.output_slices = slices_of(name, whole, lengths, world.size());
    require_part(name, part, whole, call.output_slices[root]);
  }
  if (kind == CallKind::scatter) {
    std::swap(call.input, call.output);
    std::swap(call.input_slices, call.output_slices);
  }
  return call;
}

}  // namespace

void gather(const Communicator& world, const Tensor& part, const Tensor& whole, int root, const Lengths& lengths) {
  Call call = rooted_call(CallKind::gather, world, part, whole, root, lengths);
  world.group().run(call);
}

Work start_gather(const Communicator& world, const Tensor& part, const Tensor& whole, int root,
                  const Lengths& lengths) {
  return world.group().start(rooted_call(CallKind::gather, world, part, whole, root, lengths));
}

void scatter(const Communicator& world, const Tensor& whole, const Tensor& part, int root, const Lengths& lengths) {
  Call call = rooted_call(CallKind::scatter, world, part, whole, root, lengths);
  world.group().run(call);
}

Work start_scatter(const Communicator& world, const Tensor& whole, const Tensor& part, int root,
                   const Lengths& lengths) {
  return world.group().start(rooted_call(CallKind::scatter, world, part, whole, root, lengths));
}

}  // namespace paddle_dp
