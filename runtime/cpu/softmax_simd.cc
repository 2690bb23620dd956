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

// What to take from a row so that no exponential overflows.
template <class T>
T shift_of_row(const T* row, int64_t length) {
  const hwy::HWY_NAMESPACE::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(Lanes(tag));
  auto largest_in_lane = Set(tag, row[0]);
  int64_t j = 0;
  for (; j + lanes <= length; j += lanes) largest_in_lane = Max(largest_in_lane, LoadU(tag, row + j));
  T largest = GetLane(MaxOfLanes(tag, largest_in_lane));
  for (; j < length; ++j) largest = std::max(largest, row[j]);
  return std::isinf(largest) ? 0 : largest;
}

template <class T>
HWY_FLATTEN void log_sum_of_row(const T* row, int64_t classes, T* terms) {
  const T shift = terms[0] = shift_of_row(row, classes);
  terms[1] =
      std::log(static_cast<T>(long_sum_of<T, double>(classes, [&](int64_t j) { return math::exp(row[j] - shift); })));
  if (std::isnan(terms[1])) terms[0] = 0;  // Whether a vector's maximum keeps a NaN depends on its lane.
}

template <class T>
HWY_FLATTEN void softmax_of_row(const T* input, T* output, int64_t visible, int64_t columns, T scale) {
  constexpr int64_t block = 16;  // Running on to a whole block, with zeros, spares the loops their scalar tails.
  const auto length = static_cast<int32_t>(std::min((visible + block - 1) / block * block, columns));
  const T shift = shift_of_row(input, visible);
#pragma omp simd
  for (int32_t j = 0; j < length; ++j) {
    const T power = math::exp((input[j] - shift) * scale);
    output[j] = j < static_cast<int32_t>(visible) ? power : T{0};
  }
  const auto total = static_cast<T>(long_sum_of<T, double>(length, [&](int64_t j) { return output[j]; }));
  const T share = total == 0 ? 0 : 1 / total;
  for (int32_t j = 0; j < length; ++j) output[j] *= share;
  std::fill(output + length, output + columns, 0);
}

template <class T>
void softmax(const Softmax& op) {
  const int64_t columns = op.input.size(1);
  parallel_for(op.input.size(0), columns, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      softmax_of_row(op.input.data<T>() + i * columns, op.output.data<T>() + i * columns, op.causal.visible(i, columns),
                     columns, static_cast<T>(op.scale));
    }
  });
}

template <class T>
HWY_FLATTEN void softmax_gradient_of_row(const T* p, const T* g, T* result, int64_t columns, T scale) {
  const auto mean = static_cast<T>(long_sum_of<T, double>(columns, [&](int64_t j) { return p[j] * g[j]; }));
#pragma omp simd
  for (int64_t j = 0; j < columns; ++j) result[j] = scale * p[j] * (g[j] - mean);
}

template <class T>
void softmax_gradient(const SoftmaxGradient& op) {
  const int64_t columns = op.probabilities.size(1);
  parallel_for(op.probabilities.size(0), columns, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t at = first * columns; at < last * columns; at += columns) {
      softmax_gradient_of_row(op.probabilities.data<T>() + at, op.output_gradient.data<T>() + at,
                              op.input_gradient.data<T>() + at, columns, static_cast<T>(op.scale));
    }
  });
}

template <class T>
void log_sum_exp(const LogSumExp& op) {
  const int64_t classes = op.input.size(1);
  parallel_for(op.input.size(0), classes, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      log_sum_of_row(op.input.data<T>() + i * classes, classes, op.output.data<T>() + 2 * i);
    }
  });
}

// As `log_sum_of_row`, and leaves `gain` times the softmax in `output`, for one exponential a class.
template <class T>
HWY_FLATTEN void log_sum_and_softmax_of_row(const T* row, int64_t classes, T* terms, T gain, T* output) {
  const T shift = shift_of_row(row, classes);
#pragma omp simd
  for (int64_t j = 0; j < classes; ++j) output[j] = math::exp(row[j] - shift);
  const auto total = static_cast<T>(long_sum_of<T, double>(classes, [&](int64_t j) { return output[j]; }));
  const T share = gain / total;
  for (int64_t j = 0; j < classes; ++j) output[j] *= share;
  terms[0] = std::isnan(total) ? 0 : shift;
  terms[1] = std::log(total);
}

template <class T>
void classify_row(const CrossEntropy& op, int64_t i) {
  const int64_t columns = op.logits.size(1);
  const int64_t label = op.labels.data<int64_t>()[i];
  const int64_t classes = label == op.ignored ? 0 : columns - op.padding;
  const T* logits = op.logits.data<T>() + i * columns;
  T* gradients = op.logit_gradients ? op.logit_gradients.data<T>() + i * columns : nullptr;
  const T own = classes > 0 ? logits[label] : 0;
  std::array<T, 2> terms{};
  if (classes > 0 && gradients == nullptr) log_sum_of_row(logits, classes, terms.data());
  if (classes > 0 && gradients != nullptr) {
    log_sum_and_softmax_of_row(logits, classes, terms.data(), static_cast<T>(op.gain), gradients);
    gradients[label] -= static_cast<T>(op.gain);
  }
  if (gradients != nullptr) std::fill(gradients + classes, gradients + columns, 0);
  if (op.log_sums) std::ranges::copy(terms, op.log_sums.data<T>() + 2 * i);
  op.losses.data<T>()[i] = (terms[0] - own) + terms[1];
}

template <class T>
void cross_entropy(const CrossEntropy& op) {
  const int64_t classes = op.logits.size(1) - op.padding;
  for (const int64_t label : op.labels.values<const int64_t>()) {
    if (label != op.ignored && (label < 0 || label >= classes)) fail_outside_classes(label, classes);
  }
  parallel_for(op.logits.size(0), classes, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) classify_row<T>(op, i);
  });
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
      const T shift = op.log_sums.data<T>()[2 * i];
      const T log_sum = op.log_sums.data<T>()[2 * i + 1];
      for (int64_t j = 0; j < classes; ++j) gradients[j] = weight * math::exp((logits[j] - shift) - log_sum);
      gradients[label] -= weight;
    }
  });
}

void register_softmax_kernels() {
  PADDLE_DP_FLOATING_KERNEL(LogSumExp, log_sum_exp);
  PADDLE_DP_FLOATING_KERNEL(Softmax, softmax);
  PADDLE_DP_FLOATING_KERNEL(SoftmaxGradient, softmax_gradient);
  PADDLE_DP_FLOATING_KERNEL(CrossEntropy, cross_entropy);
  PADDLE_DP_FLOATING_KERNEL(CrossEntropyGradient, cross_entropy_gradient);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_softmax_kernels)
#endif
