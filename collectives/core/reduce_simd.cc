#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "collectives/core/reduce.h"
#include "runtime/cpu/half.h"

#define HWY_TARGET_INCLUDE "collectives/core/reduce_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {

using Sources = std::span<const std::byte* const>;

constexpr size_t fan_in = 4;     // Two levels of the tree are one loop.
constexpr int64_t block = 1024;  // Elements of a partial result, which stays in the first cache.

template <ReduceOp op, class T>
HWY_INLINE T combine(T left, T right) {
  if constexpr (op == ReduceOp::min) {
    return left < right || left != left ? left : right;
  } else if constexpr (op == ReduceOp::max) {
    return left > right || left != left ? left : right;
  } else if constexpr (is_bitwise(op)) {
    return op == ReduceOp::bitwise_and ? left & right : op == ReduceOp::bitwise_or ? left | right : left ^ right;
  } else {
    // At least as wide as an int, to which a narrower type would be promoted, and then overflow.
    using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<decltype(left + right)>,
                                                 std::type_identity<T>>::type;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
    const auto a = static_cast<Wrapping>(left), b = static_cast<Wrapping>(right);
    return static_cast<T>(op == ReduceOp::sum ? a + b : a * b);
  }
}

template <ReduceOp op, class T>
HWY_NOINLINE void combine_few(const std::array<const T*, fan_in>& inputs, size_t used, T* output, int64_t count) {
  const T* a = inputs[0];
  const T* b = inputs[1];
  const T* c = inputs[2];
  const T* d = inputs[3];
  if (used == 1) std::memmove(output, a, count * sizeof(T));
  if (used == 2) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) output[i] = combine<op>(a[i], b[i]);
  }
  if (used == 3) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) output[i] = combine<op>(combine<op>(a[i], b[i]), c[i]);
  }
  if (used == 4) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) output[i] = combine<op>(combine<op>(a[i], b[i]), combine<op>(c[i], d[i]));
  }
}

// The subtree over `sources`, for at most a block of elements from `first` on.
template <ReduceOp op, class T>
void combine_subtree(DType dtype, Sources sources, int64_t first, T* output, int64_t count) {
  size_t leaves_of_a_child = 1;
  while (leaves_of_a_child * fan_in < sources.size()) leaves_of_a_child *= fan_in;
  alignas(64) std::array<std::array<T, block>, fan_in> partial;
  std::array<const T*, fan_in> children{};
  size_t used = 0;
  for (size_t leaf = 0; leaf < sources.size(); leaf += leaves_of_a_child, ++used) {
    const Sources child = sources.subspan(leaf, std::min(leaves_of_a_child, sources.size() - leaf));
    children[used] = partial[used].data();
    if (child.size() > 1) {
      combine_subtree<op>(dtype, child, first, partial[used].data(), count);
    } else if (is_half(dtype)) {
      widen(dtype, child[0] + first * size_of(dtype), reinterpret_cast<float*>(partial[used].data()), count);
    } else {
      children[used] = reinterpret_cast<const T*>(child[0]) + first;
    }
  }
  combine_few<op>(children, used, output, count);
}

// `T` is float for the 16-bit types.
template <ReduceOp op, class T>
void reduce_as(Reduction reduction, Sources sources, std::byte* output, int64_t bytes) {
  const bool half = is_half(reduction.dtype);
  if (!half && reduction.divisor == 1 && sources.size() <= fan_in) {
    std::array<const T*, fan_in> inputs{};
    for (size_t i = 0; i < sources.size(); ++i) inputs[i] = reinterpret_cast<const T*>(sources[i]);
    return combine_few<op>(inputs, sources.size(), reinterpret_cast<T*>(output), bytes / sizeof(T));
  }
  const int64_t total = bytes / size_of(reduction.dtype);
  const auto divisor = static_cast<T>(reduction.divisor);
  alignas(64) std::array<T, block> wide;
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    T* result = half ? wide.data() : reinterpret_cast<T*>(output) + first;
    combine_subtree<op>(reduction.dtype, sources, first, result, count);
    if constexpr (std::is_floating_point_v<T> && op == ReduceOp::sum) {
      for (int64_t i = 0; reduction.divisor != 1 && i < count; ++i) result[i] /= divisor;
    }
    if constexpr (std::is_same_v<T, float>) {
      if (half) narrow(reduction.dtype, result, output + first * size_of(reduction.dtype), count);
    }
  }
}

template <class T>
void reduce_type(Reduction reduction, Sources sources, std::byte* output, int64_t bytes) {
  switch (reduction.op) {
    case ReduceOp::min:
      return reduce_as<ReduceOp::min, T>(reduction, sources, output, bytes);
    case ReduceOp::max:
      return reduce_as<ReduceOp::max, T>(reduction, sources, output, bytes);
    case ReduceOp::product:
      return reduce_as<ReduceOp::product, T>(reduction, sources, output, bytes);
    default:
      return reduce_as<ReduceOp::sum, T>(reduction, sources, output, bytes);
  }
}

void reduce_any(Reduction reduction, Sources sources, std::byte* output, int64_t bytes) {
  using enum ReduceOp;
  if (reduction.op == bitwise_and) return reduce_as<bitwise_and, uint8_t>(reduction, sources, output, bytes);
  if (reduction.op == bitwise_or) return reduce_as<bitwise_or, uint8_t>(reduction, sources, output, bytes);
  if (reduction.op == bitwise_xor) return reduce_as<bitwise_xor, uint8_t>(reduction, sources, output, bytes);
  switch (reduction.dtype) {
    case int8:
      return reduce_type<int8_t>(reduction, sources, output, bytes);
    case int16:
      return reduce_type<int16_t>(reduction, sources, output, bytes);
    case float64:
      return reduce_type<double>(reduction, sources, output, bytes);
    case uint8:
      return reduce_type<uint8_t>(reduction, sources, output, bytes);
    case int32:
      return reduce_type<int32_t>(reduction, sources, output, bytes);
    case int64:
      return reduce_type<int64_t>(reduction, sources, output, bytes);
    default:
      return reduce_type<float>(reduction, sources, output, bytes);
  }
}

}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_dp {

HWY_EXPORT(reduce_any);

void reduce_in_order(Reduction reduction, std::span<const std::byte* const> sources, std::byte* output, int64_t bytes) {
  if (bytes > 0) HWY_DYNAMIC_DISPATCH(reduce_any)(reduction, sources, output, bytes);
}

}  // namespace paddle_dp
#endif
