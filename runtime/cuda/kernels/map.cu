#include "runtime/cuda/kernels/for_each.h"
#include "runtime/cuda/kernels/packs.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/strided.h"

namespace paddle_dp::cuda {
namespace {

struct MapOperand {
  void* first;
  DType dtype;
  int64_t strides[Shape::max_rank];

  // Calls `action` with the address of the element at `offset`. Only copies and fills meet storage-only types.
  template <bool AnyType, class Action>
  PADDLE_DP_PORTABLE void with_element(int64_t offset, const Action& action) const {
    if (dtype == float32) return action(static_cast<float*>(first) + offset);
    if (dtype == float16) return action(static_cast<__half*>(first) + offset);
    if (dtype == bfloat16) return action(static_cast<__nv_bfloat16*>(first) + offset);
    if (dtype == float64) return action(static_cast<double*>(first) + offset);
    if (dtype == int64) return action(static_cast<int64_t*>(first) + offset);
    if (dtype == int32) return action(static_cast<int32_t*>(first) + offset);
    if constexpr (AnyType) {
      if (dtype == bool8) return action(static_cast<bool*>(first) + offset);
      if (dtype == int8) return action(static_cast<int8_t*>(first) + offset);
      if (dtype == int16) return action(static_cast<int16_t*>(first) + offset);
    }
    action(static_cast<uint8_t*>(first) + offset);
  }

  template <bool AnyType, class T, int Width>
  PADDLE_DP_PORTABLE Pack<T, Width> read(int64_t offset) const {
    Pack<T, Width> pack{};
    if constexpr (Width == 1) {
      with_element<AnyType>(offset, [&](const auto* stored) { pack[0] = convert<T>(*stored); });
    } else {
      const Elements<T> elements(first, dtype);
      pack = strides[0] == 0 ? repeated<Width>(elements[offset]) : load<Width>(elements, offset);
    }
    return pack;
  }

  template <bool AnyType, class T, int Width>
  PADDLE_DP_PORTABLE void write(int64_t offset, const Pack<T, Width>& pack) const {
    if constexpr (Width == 1) {
      with_element<AnyType>(offset, [&](auto* stored) { *stored = convert<std::decay_t<decltype(*stored)>>(pack[0]); });
    } else {
      store(Elements<T>(first, dtype), offset, pack);
    }
  }
};

// Operand 0 is the output. Axes are innermost first.
struct MapWalk {
  MapWalk(std::span<const Tensor> inputs, const Tensor& output) {
    std::array<const Tensor*, StridedWalk::max_operands> tensors{&output};
    for (size_t i = 0; i < inputs.size(); ++i) tensors[i + 1] = &inputs[i];
    const StridedWalk walk(std::span<const Tensor* const>(tensors.data(), inputs.size() + 1));
    rank = walk.sizes.rank();
    std::copy(walk.sizes.begin(), walk.sizes.end(), sizes);
    is_packed = walk.sizes[0] % pack_width == 0;
    for (size_t i = 0; i <= inputs.size(); ++i) {
      const DType dtype = tensors[i]->dtype();
      operands[i] = {tensors[i]->address(), dtype};
      std::copy(walk.strides[i].begin(), walk.strides[i].end(), operands[i].strides);
      is_packed &= dtype == float32 || is_half(dtype);
      if (i > 0 && operands[i].strides[0] == 0) continue;  // One value serves a whole pack.
      is_packed &= operands[i].strides[0] == 1 && is_pack_aligned(operands[i].first);
      for (int axis = 1; axis < rank; ++axis) is_packed &= operands[i].strides[axis] % pack_width == 0;
    }
  }

  bool is_packed;
  int rank;
  Divisor sizes[Shape::max_rank];
  MapOperand operands[StridedWalk::max_operands] = {};
};

template <class Function, class T, int Width>
struct MapElements {
  static constexpr int arity = Function::Takes::arity;
  static constexpr bool any_type = Map<Function>::only_stores;
  Function function;
  MapWalk walk;

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    int64_t offsets[arity + 1] = {};
    int64_t rest = pack * Width;
    for (int axis = 0; axis < walk.rank; ++axis) {
      const int64_t outer = axis + 1 < walk.rank ? rest / walk.sizes[axis] : 0;
      for (int i = 0; i <= arity; ++i) offsets[i] += (rest - outer * walk.sizes[axis]) * walk.operands[i].strides[axis];
      rest = outer;
    }
    apply(offsets, std::make_index_sequence<arity>{});
  }

  template <size_t... Input>
  PADDLE_DP_PORTABLE void apply(const int64_t* offsets, std::index_sequence<Input...> /*inputs*/) const {
    Pack<T, Width> packs[] = {{}, walk.operands[Input + 1].template read<any_type, T, Width>(offsets[Input + 1])...};
    for (int k = 0; k < Width; ++k) packs[0][k] = function.template apply<T>(packs[Input + 1][k]...);
    walk.operands[0].template write<any_type>(offsets[0], packs[0]);
  }
};

template <class Function>
void map_kernel(const Map<Function>& op, const Stream& stream) {
  const int64_t count = op.output.numel();
  if (count == 0) return;
  const MapWalk walk(op.inputs, op.output);
  const DType type = op.compute_type();
  if constexpr (Function::Takes::takes_integers) {
    if (type == int64) return for_each(count, MapElements<Function, int64_t, 1>{op.function, walk}, stream);
  }
  if (type == float64) return for_each(count, MapElements<Function, double, 1>{op.function, walk}, stream);
  if (!walk.is_packed) return for_each(count, MapElements<Function, float, 1>{op.function, walk}, stream);
  for_each(count / pack_width, MapElements<Function, float, pack_width>{op.function, walk}, stream);
}

template <class... Function>
bool register_maps(const std::tuple<Function...>& /*functions*/) {
  (KernelRegistration(DeviceKind::gpu, map_kernel<Function>), ...);
  return true;
}

[[maybe_unused]] const bool maps_registered = register_maps(fn::All{});

}  // namespace
}  // namespace paddle_dp::cuda
