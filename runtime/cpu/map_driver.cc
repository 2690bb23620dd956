#include "runtime/cpu/map_driver.h"

#include "runtime/cpu/half.h"
#include "runtime/cpu/parallel.h"
#include "runtime/kernels/strided.h"

namespace paddle_dp {
namespace {

constexpr int64_t block_length = 512;

template <class From, class To>
void convert_strided(const void* source, int64_t source_stride, void* destination, int64_t stride, int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(destination);
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
  for (int64_t i = 0; i < count; ++i) to[i * stride] = static_cast<To>(from[i * source_stride]);
}

// Calls `action` with a value of the C++ type of `dtype`, which is not a 16-bit one.
template <class Action>
void with_plain_type(DType dtype, const Action& action) {
  if (dtype == float32) return action(float{});
  if (dtype == float64) return action(double{});
  if (dtype == uint8) return action(uint8_t{});
  if (dtype == int32) return action(int32_t{});
  if (dtype == bool8) return action(bool{});
  if (dtype == int8) return action(int8_t{});
  if (dtype == int16) return action(int16_t{});
  action(int64_t{});
}

// One operand's part of a block.
struct Run {
  std::byte* first;
  int64_t stride;
  DType dtype;

  template <class T>
  bool is_array_of() const {
    return stride == 1 && dtype == dtype_of<T>();
  }
};

template <class T>
void gather(const Run& run, T* block, int64_t count) {
  if (run.stride == 0 && count > 1) {
    gather(run, block, 1);
    const T value = block[0];
#pragma omp simd
    for (int64_t i = 1; i < count; ++i) block[i] = value;
    return;
  }
  if (!is_half(run.dtype)) {
    return with_plain_type(run.dtype,
                           [&]<class From>(From) { convert_strided<From, T>(run.first, run.stride, block, 1, count); });
  }
  if (std::is_same_v<T, float> && run.stride == 1) {
    return widen(run.dtype, run.first, reinterpret_cast<float*>(block), count);
  }
  std::array<uint16_t, block_length> packed{};
  std::array<float, block_length> wide;
  convert_strided<uint16_t, uint16_t>(run.first, run.stride, packed.data(), 1, count);
  widen(run.dtype, packed.data(), wide.data(), count);
  convert_strided<float, T>(wide.data(), 1, block, 1, count);
}

template <class T>
void scatter(const T* block, const Run& run, int64_t count) {
  if (!is_half(run.dtype)) {
    return with_plain_type(run.dtype,
                           [&]<class To>(To) { convert_strided<T, To>(block, 1, run.first, run.stride, count); });
  }
  if (std::is_same_v<T, float> && run.stride == 1) {
    return narrow(run.dtype, reinterpret_cast<const float*>(block), run.first, count);
  }
  std::array<float, block_length> wide;
  std::array<uint16_t, block_length> packed;
  convert_strided<T, float>(block, 1, wide.data(), 1, count);
  narrow(run.dtype, wide.data(), packed.data(), count);
  convert_strided<uint16_t, uint16_t>(packed.data(), 1, run.first, run.stride, count);
}

// Operand 0 is the output.
using Operands = std::span<const Tensor* const>;

// Handles the elements [first, last) of the walk.
template <class T>
void map_range(MapLoop loop, const void* function, Operands operands, const StridedWalk& walk, int64_t first,
               int64_t last) {
  alignas(64) std::array<std::array<T, block_length>, StridedWalk::max_operands> blocks;
  std::array<int64_t, Shape::max_rank> index{};
  int64_t rest = first;
  for (int axis = 0; axis < walk.sizes.rank(); rest /= walk.sizes[axis++]) index[axis] = rest % walk.sizes[axis];

  const auto run_of = [&](size_t operand) {
    int64_t offset = 0;
    for (int axis = 0; axis < walk.sizes.rank(); ++axis) offset += index[axis] * walk.strides[operand][axis];
    const DType dtype = operands[operand]->dtype();
    return Run{operands[operand]->data<std::byte>() + offset * size_of(dtype), walk.strides[operand][0], dtype};
  };

  bool needs_blocks = false;
  for (size_t operand = 0; operand < operands.size(); ++operand)
    needs_blocks |= !run_of(operand).template is_array_of<T>();

  while (first < last) {
    const int64_t count = std::min({needs_blocks ? block_length : last, walk.sizes[0] - index[0], last - first});
    std::array<const void*, StridedWalk::max_operands - 1> inputs{};
    for (size_t operand = 1; operand < operands.size(); ++operand) {
      const Run run = run_of(operand);
      inputs[operand - 1] = run.first;
      if (run.is_array_of<T>()) continue;
      gather(run, blocks[operand].data(), count);
      inputs[operand - 1] = blocks[operand].data();
    }
    const Run output = run_of(0);
    loop(function, inputs.data(), output.is_array_of<T>() ? static_cast<void*>(output.first) : blocks[0].data(), count);
    if (!output.is_array_of<T>()) scatter(blocks[0].data(), output, count);

    first += count;
    index[0] += count;
    // Short rows with gaps between them, as a slice has, follow each other without the arithmetic above.
    if (!needs_blocks && count == walk.sizes[0] && walk.sizes.rank() > 1) {
      for (std::byte* row = output.first; index[1] + 1 < walk.sizes[1] && first + count <= last; ++index[1]) {
        for (size_t operand = 1; operand < operands.size(); ++operand)
          inputs[operand - 1] = static_cast<const T*>(inputs[operand - 1]) + walk.strides[operand][1];
        loop(function, inputs.data(), row += walk.strides[0][1] * sizeof(T), count);
        first += count;
      }
    }
    for (int axis = 0; axis + 1 < walk.sizes.rank() && index[axis] == walk.sizes[axis]; ++axis) {
      index[axis] = 0;
      ++index[axis + 1];
    }
  }
}

}  // namespace

void run_map(MapLoop loop, const void* function, DType compute_type, std::span<const Tensor> inputs,
             const Tensor& output) {
  if (output.numel() == 0) return;
  std::array<const Tensor*, StridedWalk::max_operands> tensors{&output};
  for (size_t i = 0; i < inputs.size(); ++i) tensors[i + 1] = &inputs[i];
  const Operands operands(tensors.data(), inputs.size() + 1);
  const StridedWalk walk(operands);
  auto* range = map_range<float>;
  if (compute_type != float32) range = compute_type == float64 ? map_range<double> : map_range<int64_t>;
  parallel_for(output.numel(), 1,
               [&](int64_t first, int64_t last) { range(loop, function, operands, walk, first, last); });
}

}  // namespace paddle_dp
