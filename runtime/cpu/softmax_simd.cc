#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"
#include "runtime/kernels/portable.h"
#include "runtime/kernels/softmax.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/softmax_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN T log_sum_of_row(const T* row, int64_t classes) {
  T largest = row[0];
#pragma omp simd reduction(max : largest)
  for (int64_t j = 0; j < classes; ++j) largest = row[j] > largest ? row[j] : largest;
  const T shift = std::isinf(largest) ? 0 : largest;
  return shift + std::log(sum_of<T>(classes, [&](int64_t j) { return math::exp(row[j] - shift); }));
}

template <class T>
void log_sum_exp(const LogSumExp& op) {
  const int64_t classes = op.input.size(1);
  parallel_for(op.input.size(0), classes, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      op.output.data<T>()[i] = log_sum_of_row(op.input.data<T>() + i * classes, classes);
    }
  });
}

template <class T>
void cross_entropy(const CrossEntropy& op) {
  const int64_t classes = op.logits.size(1);
  for (int64_t i = 0; i < op.labels.numel(); ++i) {
    const int64_t label = op.labels.data<int64_t>()[i];
    const bool ignored = label == op.ignored;
    if (!ignored && (label < 0 || label >= classes)) fail_outside_classes(label, classes);
    op.losses.data<T>()[i] = ignored ? 0 : op.log_sums.data<T>()[i] - op.logits.data<T>()[i * classes + label];
  }
}

template <class T>
void cross_entropy_gradient(const CrossEntropyGradient& op) {
  const int64_t classes = op.logits.size(1);
  parallel_for(op.logits.size(0), classes, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      const T* logits = op.logits.data<T>() + i * classes;
      T* __restrict gradients = op.logit_gradients.data<T>() + i * classes;
      const int64_t label = op.labels.data<int64_t>()[i];
      if (label == op.ignored) {
        std::fill_n(gradients, classes, 0);
        continue;
      }
      const T weight = op.loss_gradients.data<T>()[i];
      const T log_sum = op.log_sums.data<T>()[i];
      for (int64_t j = 0; j < classes; ++j) gradients[j] = weight * math::exp(logits[j] - log_sum);
      gradients[label] -= weight;
    }
  });
}

void register_softmax_kernels() {
  PADDLE_DP_FLOATING_KERNEL(LogSumExp, log_sum_exp);
  PADDLE_DP_FLOATING_KERNEL(CrossEntropy, cross_entropy);
  PADDLE_DP_FLOATING_KERNEL(CrossEntropyGradient, cross_entropy_gradient);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_softmax_kernels)
#endif
