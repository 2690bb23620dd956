
#include "collectives/core/group.h"
#include "collectives/core/lengths.h"

namespace paddle_dp {
namespace {

void perform_all_gather(Backend& backend, const Call& call, std::byte* part, std::byte* whole) {
  backend.all_gather(part, whole, call.output_slices);
}

Call all_gather_call(const Communicator& world, const Tensor& part, const Tensor& whole, const Lengths& lengths) {
  constexpr std::string_view name = "all_gather";
  require_alike(name, part, whole);
  std::vector<Slice> slices = slices_of(name, whole, lengths, world.size());
  require_part(name, part, whole, slices[world.rank()]);
  const uint32_t hash = hash_of(slices);
  return {.id = {.count = whole.numel(), .lengths = hash, .kind = CallKind::all_gather, .dtype = whole.dtype()},
          .perform = perform_all_gather,
          .output = whole,
          .input = part,
          .output_slices = std::move(slices)};
}

}  // namespace

void all_gather(const Communicator& world, const Tensor& part, const Tensor& whole, const Lengths& lengths) {
  Call call = all_gather_call(world, part, whole, lengths);
  world.group().run(call);
}

Work start_all_gather(const Communicator& world, const Tensor& part, const Tensor& whole, const Lengths& lengths) {
  return world.group().start(all_gather_call(world, part, whole, lengths));
}

Tensor all_gather(const Communicator& world, const Tensor& part) {
  require_tensor("all_gather", part);
  if (part.rank() == 0) return all_gather(world, part.reshape({1}));
  const Fingerprint id{.count = part.shape().with(0, 1).numel(),
                       .kind = CallKind::all_gather,
                       .dtype = part.dtype(),
                       .count_is_of_a_row = true};
  const Lengths lengths = all_gather_values(world, id, part.size(0));
  const int64_t rows = total_of(lengths);
  Tensor whole = Tensor::empty(part.shape().with(0, rows), part.dtype(), part.device());
  all_gather(world, part, whole, lengths);
  return whole;
}

void all_gather_bytes(const Communicator& world, const Fingerprint& id, const void* own, int64_t bytes, void* all) {
  Call call = all_gather_call(world, Tensor::wrap(const_cast<void*>(own), {bytes}, uint8),
                              Tensor::wrap(all, {bytes * world.size()}, uint8), {});
  call.id = id;
  world.group().run(call);
}

}  // namespace paddle_dp
