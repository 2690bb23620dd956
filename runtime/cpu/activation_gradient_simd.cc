#include <vector>

#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/kernels/activation_gradient.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/activation_gradient_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

// Adds the gradients of these rows to `sums`.
template <class T, class Gradient>
HWY_NOINLINE HWY_FLATTEN void gradients_of_rows(const ActivationGradient& op, int64_t first, int64_t last, T* sums) {
  const int64_t width = op.input.size(1);
  for (int64_t at = first * width; at < last * width; at += width) {
    const T* x = op.input.data<T>() + at;
    const T* g = op.output_gradient.data<T>() + at;
    T* result = op.input_gradient.data<T>() + at;
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) {
      const T gradient = Gradient{}.apply(x[j], g[j]);
      result[j] = gradient;
      sums[j] += gradient;
    }
  }
}

template <class T>
void activation_gradient(const ActivationGradient& op) {
  // Rows are added in blocks, which keeps the error of a long sum small, and its order the same on any threads.
  constexpr int64_t block = 64;
  const int64_t rows = op.input.size(0);
  const int64_t width = op.input.size(1);
  const int64_t blocks = (rows + block - 1) / block;
  std::vector<T> sums(blocks * width);
  parallel_for(blocks, block * width, [&](int64_t first, int64_t last) {
    with_gradient_of(op.activation, [&]<class Gradient>(Gradient) {
      for (int64_t i = first; i < last; ++i)
        gradients_of_rows<T, Gradient>(op, i * block, std::min((i + 1) * block, rows), sums.data() + i * width);
    });
  });
  std::vector<double> totals(width);
  for (int64_t i = 0; i < blocks; ++i) {
    for (int64_t j = 0; j < width; ++j) totals[j] += sums[i * width + j];
  }
  std::ranges::copy(totals, op.bias_gradient.data<T>());
}

void register_activation_gradient() { PADDLE_DP_FLOATING_KERNEL(ActivationGradient, activation_gradient); }

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_activation_gradient)
#endif
