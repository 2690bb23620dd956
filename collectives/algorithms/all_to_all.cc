#include "collectives/core/group.h"
#include "runtime/base/check.h"

namespace paddle_dp {

void perform_all_to_all(Backend& backend, const Call& call, std::byte* input, std::byte* output) {
  backend.all_to_all(input, call.input_slices, output, call.output_slices);
}

namespace {

Call all_to_all_call(const Communicator& world, const Tensor& input, const Tensor& output, const Lengths& send_lengths,
                     const Lengths& receive_lengths) {
  constexpr std::string_view name = "all_to_all";
  require_alike(name, input, output);
  require(!overlap(input, output), "all_to_all: the output overlaps the input");
  std::vector<Slice> sent = slices_of(name, input, send_lengths, world.size());
  return {.id = {.count = input.shape().with(0, 1).numel(),
                 .kind = CallKind::all_to_all,
                 .dtype = input.dtype(),
                 .count_is_of_a_row = true},
          .perform = perform_all_to_all,
          .output = output,
          .input = input,
          .input_slices = std::move(sent),
          .output_slices = slices_of(name, output, receive_lengths, world.size())};
}

}  // namespace

void all_to_all(const Communicator& world, const Tensor& input, const Tensor& output, const Lengths& send_lengths,
                const Lengths& receive_lengths) {
  Call call = all_to_all_call(world, input, output, send_lengths, receive_lengths);
  world.group().run(call);
}

Work start_all_to_all(const Communicator& world, const Tensor& input, const Tensor& output, const Lengths& send_lengths,
                      const Lengths& receive_lengths) {
  return world.group().start(all_to_all_call(world, input, output, send_lengths, receive_lengths));
}

Lengths exchange_lengths(const Communicator& world, const Lengths& send_lengths) {
  require(std::ssize(send_lengths) == world.size(), "exchange_lengths: {} lengths were given for {} ranks",
          send_lengths.size(), world.size());
  Lengths receive_lengths(world.size());
  all_to_all(world, Tensor::from(send_lengths), Tensor::wrap(std::span(receive_lengths)));
  return receive_lengths;
}

}  // namespace paddle_dp
