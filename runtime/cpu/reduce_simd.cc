#include <vector>

#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"
#include "runtime/kernels/portable.h"
#include "runtime/kernels/reduce.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/reduce_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

// One [length, inner] matrix of the input.
template <class T>
struct Columns {
  const T* first;
  int64_t length, inner;
};

template <class T>
HWY_FLATTEN void sum_columns(Columns<T> in, T* __restrict output) {
  if (in.inner == 1) {
    *output = static_cast<T>(long_sum_of<T, Total<T>>(in.length, [&](int64_t i) { return in.first[i]; }));
    return;
  }
  constexpr int64_t block = 256;  // Rows are added in blocks, to keep the error of a long sum small.
  std::array<T, block> part;
  std::vector<Total<T>> totals(in.length > block ? in.inner : 0);
  std::fill_n(output, in.inner, 0);
  for (int64_t top = 0; top < in.length; top += block) {
    for (int64_t left = 0; left < in.inner; left += block) {
      const int64_t width = std::min(block, in.inner - left);
      std::fill_n(part.begin(), width, 0);
      for (int64_t i = top; i < std::min(top + block, in.length); ++i) {
        for (int64_t j = 0; j < width; ++j) part[j] += in.first[i * in.inner + left + j];
      }
      if (totals.empty()) std::copy_n(part.begin(), width, output + left);
      for (int64_t j = 0; !totals.empty() && j < width; ++j) totals[left + j] += part[j];
    }
  }
  std::ranges::copy(totals, output);
}

template <class T, class Combine>
void fold_columns(Columns<T> in, T* __restrict output, const Combine& combine) {
  std::copy_n(in.first, in.inner, output);
  for (int64_t i = 1; i < in.length; ++i) {
    for (int64_t j = 0; j < in.inner; ++j) output[j] = combine(output[j], in.first[i * in.inner + j]);
  }
}

template <class T>
void find_extremes(Columns<T> in, bool largest, int64_t* positions) {
  for (int64_t j = 0; j < in.inner; ++j) {
    T best = in.first[j];
    positions[j] = 0;
    for (int64_t i = 1; i < in.length && best == best; ++i) {
      const T value = in.first[i * in.inner + j];
      if (largest ? value <= best : value >= best) continue;
      best = value;
      positions[j] = i;
    }
  }
}

template <class T>
void reduce_matrices(Reduction kind, const Tensor& input, const Tensor& output) {
  const int64_t length = input.size(1);
  const int64_t inner = input.size(2);
  parallel_for(input.size(0), length * inner, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t outer = first; outer < last; ++outer) {
      const Columns<T> in{input.data<T>() + outer * length * inner, length, inner};
      if (kind == Reduction::argmax || kind == Reduction::argmin) {
        find_extremes(in, kind == Reduction::argmax, output.data<int64_t>() + outer * inner);
        continue;
      }
      T* result = output.data<T>() + outer * inner;
      if (kind == Reduction::sum) sum_columns(in, result);
      if (kind == Reduction::max) fold_columns(in, result, [](T a, T b) { return math::max(a, b); });
      if (kind == Reduction::min) fold_columns(in, result, [](T a, T b) { return math::min(a, b); });
    }
  });
}

void reduce(const Reduce& op, const Stream& /*stream*/) {
  if (op.input.dtype() == int64) return reduce_matrices<int64_t>(op.kind, op.input, op.output);
  if (op.input.dtype() == float64) return reduce_matrices<double>(op.kind, op.input, op.output);
  reduce_matrices<float>(op.kind, op.input.to(float32), op.output);
}

template <class T>
HWY_FLATTEN double sum_of_squares(const Tensor& tensor) {
  const T* values = tensor.data<T>();
  return long_sum_of<T, double>(tensor.numel(), [&](int64_t i) { return values[i] * values[i]; });
}

void sum_squares(const SumSquares& op, const Stream& /*stream*/) {
  auto* sum = op.output.data<double>();
  for (const Tensor& input : op.inputs) {
    *sum++ = input.dtype() == float64 ? sum_of_squares<double>(input) : sum_of_squares<float>(input.to(float32));
  }
}

void register_reduce_kernels() {
  KernelRegistration(DeviceKind::cpu, reduce);
  KernelRegistration(DeviceKind::cpu, sum_squares);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_reduce_kernels)
#endif
