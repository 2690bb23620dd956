// One kernel interprets every list of steps. All lanes take the same branches, and a lane takes a pack of neighbouring
// elements through each, so that the interpreting costs little beside the memory's traffic.
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/cuda/kernels/packs.h"
#include "runtime/kernels/fused_map.h"

namespace paddle_dp::cuda {
namespace {

using FloatPack = Pack<float, pack_width>;
constexpr int function_count = std::tuple_size_v<fn::All>;

template <class Function, size_t... Argument>
PADDLE_DP_PORTABLE FloatPack apply_step(const FusedMap::Step& step, [[maybe_unused]] const FloatPack* values,
                                        std::index_sequence<Argument...> /*arguments*/) {
  Function function;
  if constexpr (!std::is_empty_v<Function>) memcpy(static_cast<void*>(&function), step.settings, sizeof function);
  FloatPack result;
  for (int k = 0; k < pack_width; ++k)
    result[k] = function.template apply<float>(values[step.arguments[Argument]][k]...);
  return result;
}

// Finds the step's function by bisection.
template <int First, int End>
PADDLE_DP_PORTABLE FloatPack apply_one_of(const FusedMap::Step& step, const FloatPack* values) {
  if constexpr (First + 1 == End) {
    using Function = std::tuple_element_t<First, fn::All>;
    return apply_step<Function>(step, values, std::make_index_sequence<Function::Takes::arity>{});
  } else {
    constexpr int middle = (First + End) / 2;
    return step.function < middle ? apply_one_of<First, middle>(step, values) : apply_one_of<middle, End>(step, values);
  }
}

struct FusedPacks {
  PADDLE_DP_PORTABLE bool is_whole_pack(const Elements<float>& vector, int64_t first) const {
    return first + pack_width <= length && is_pack_aligned(vector.first);
  }

  PADDLE_DP_PORTABLE FloatPack read(int input, int64_t first) const {
    if (!is_vector[input]) return repeated<pack_width>(inputs[input][0]);
    if (is_whole_pack(inputs[input], first)) return load<pack_width>(inputs[input], first);
    FloatPack pack{};
    for (int k = 0; k < pack_width && first + k < length; ++k) pack[k] = inputs[input][first + k];
    return pack;
  }

  PADDLE_DP_PORTABLE void write(int output, int64_t first, const FloatPack& pack) const {
    if (is_whole_pack(outputs[output], first)) return store(outputs[output], first, pack);
    for (int k = 0; k < pack_width && first + k < length; ++k) outputs[output].set(first + k, pack[k]);
  }

  PADDLE_DP_PORTABLE static FloatPack rounded(FloatPack pack, DType dtype) {
    for (int k = 0; k < pack_width && dtype == float16; ++k) pack[k] = convert<float>(convert<__half>(pack[k]));
    for (int k = 0; k < pack_width && dtype == bfloat16; ++k) pack[k] = convert<float>(convert<__nv_bfloat16>(pack[k]));
    return pack;
  }

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    FloatPack values[FusedMap::most_inputs + FusedMap::most_steps];
    for (int i = 0; i < input_count; ++i) values[i] = read(i, pack * pack_width);
    for (int i = 0; i < step_count; ++i) {
      const FloatPack result = apply_one_of<0, function_count>(steps[i], values);
      values[FusedMap::most_inputs + i] = rounded(result, steps[i].dtype);
      if (steps[i].output >= 0) write(steps[i].output, pack * pack_width, result);
    }
  }

  int64_t length;
  int input_count, step_count;
  FusedMap::Step steps[FusedMap::most_steps];
  Elements<float> inputs[FusedMap::most_inputs], outputs[FusedMap::most_steps];
  bool is_vector[FusedMap::most_inputs];
};

void fused_map(const FusedMap& op, const Stream& stream) {
  FusedPacks kernel{op.length, static_cast<int>(op.inputs.size()), static_cast<int>(op.steps.size())};
  std::copy(op.steps.begin(), op.steps.end(), kernel.steps);
  std::copy(op.inputs.begin(), op.inputs.end(), kernel.inputs);
  std::copy(op.outputs.begin(), op.outputs.end(), kernel.outputs);
  for (size_t i = 0; i < op.inputs.size(); ++i) kernel.is_vector[i] = op.inputs[i].numel() == op.length;
  for_each(divide_up(op.length, pack_width), kernel, stream);
}

const KernelRegistration fused_map_kernel{DeviceKind::gpu, fused_map};

}  // namespace
}  // namespace paddle_dp::cuda
