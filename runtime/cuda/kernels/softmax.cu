#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels/fold.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp::cuda {
namespace {

// The part of a `Fold` that sums exp(scale * x) in one pass: the sum is kept relative to the largest x so far.
template <class T>
struct LogSumming {
  struct Value {
    T largest, sum;
  };
  T scale = 1;

  PADDLE_DP_PORTABLE Value identity() const { return {static_cast<T>(-INFINITY), 0}; }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    if (a.largest == b.largest) return {a.largest, a.sum + b.sum};  // Also two infinities, which cannot be subtracted.
    const Value high = a.largest > b.largest ? a : b;
    const Value low = a.largest > b.largest ? b : a;
    return {high.largest, high.sum + low.sum * math::exp((low.largest - high.largest) * scale)};
  }
};

template <class T>
struct LogSumsOfRows : LogSumming<T> {
  using Value = typename LogSumming<T>::Value;
  Elements<T> input, output;
  int64_t classes;

  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t j) const { return {input[row * classes + j], 1}; }
  PADDLE_DP_PORTABLE void finish(int64_t row, Value all) const {
    const T shift = all.largest - all.largest == 0 && all.sum == all.sum ? all.largest : 0;
    output.set(2 * row, shift);
    output.set(2 * row + 1, (all.largest - shift) + std::log(all.sum));
  }
};

template <class T>
void log_sum_exp(const LogSumExp& op, const Stream& stream) {
  const int64_t classes = op.input.size(1);
  fold_all({op.input.size(0), classes, Adjacent::terms}, LogSumsOfRows<T>{{}, op.input, op.output, classes}, stream);
}

template <class T>
struct SoftmaxOfRows : LogSumming<T> {
  using Value = typename LogSumming<T>::Value;
  Elements<T> input, output;
  int64_t columns;
  CausalRows causal;

  PADDLE_DP_PORTABLE int64_t length(int64_t row) const { return causal.visible(row, columns); }
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t j) const { return {input[row * columns + j], 1}; }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, Value /*all*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, int64_t j, Value all) const {
    const bool hidden = j >= length(row) || all.largest == this->identity().largest;
    output.set(row * columns + j, hidden ? 0 : math::exp((term(row, j).largest - all.largest) * this->scale) / all.sum);
  }
};

template <class T>
void softmax(const Softmax& op, const Stream& stream) {
  const SoftmaxOfRows<T> rows{{static_cast<T>(op.scale)}, op.input, op.output, op.input.size(1), op.causal};
  fold_in_blocks({op.input.size(0), rows.columns, Adjacent::terms}, rows, stream);
}

template <class T>
struct SoftmaxGradientOfRows : Summing<T> {
  Elements<T> probabilities, output_gradient, input_gradient;
  int64_t columns;
  T scale;

  PADDLE_DP_PORTABLE T term(int64_t row, int64_t j) const {
    return probabilities[row * columns + j] * output_gradient[row * columns + j];
  }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, T /*mean*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, int64_t j, T mean) const {
    const int64_t at = row * columns + j;
    input_gradient.set(at, scale * probabilities[at] * (output_gradient[at] - mean));
  }
};

template <class T>
void softmax_gradient(const SoftmaxGradient& op, const Stream& stream) {
  const SoftmaxGradientOfRows<T> rows{
      {}, op.probabilities, op.output_gradient, op.input_gradient, op.probabilities.size(1), static_cast<T>(op.scale)};
  fold_in_blocks({op.probabilities.size(0), rows.columns, Adjacent::terms}, rows, stream);
}

template <class T>
struct LabelledLogits {
  template <class Primitive>
  explicit LabelledLogits(const Primitive& op)
      : logits(op.logits), log_sums(op.log_sums), labels(op.labels), classes(op.logits.size(1)), ignored(op.ignored) {}

  PADDLE_DP_PORTABLE T log_probability(int64_t row, int64_t j) const {
    return (logits[row * classes + j] - log_sums[2 * row]) - log_sums[2 * row + 1];
  }

  Elements<T> logits, log_sums;
  Elements<int64_t> labels;
  int64_t classes, ignored;
};

template <class T>
struct LossesOfRows {
  LabelledLogits<T> in;
  Elements<T> losses;
  FaultReport* faults;

  PADDLE_DP_PORTABLE void operator()(int64_t row) const {
    const int64_t label = in.labels[row];
    const bool counts = label != in.ignored && faults->admits(label, in.classes, FaultKind::outside_classes);
    losses.set(row, counts ? -in.log_probability(row, label) : 0);
  }
};

template <class T>
void cross_entropy(const CrossEntropy& op, const Stream& stream) {
  for_each(op.labels.numel(), LossesOfRows<T>{LabelledLogits<T>(op), op.losses, fault_report()}, stream);
}

template <class T>
struct GradientsOfLogits {
  LabelledLogits<T> in;
  Elements<T> loss_gradients, gradients;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t row = i / in.classes;
    const int64_t label = in.labels[row];
    if (label == in.ignored) return gradients.set(i, 0);
    const T weight = loss_gradients[row];
    const int64_t j = i % in.classes;
    gradients.set(i, weight * math::exp(in.log_probability(row, j)) - (j == label ? weight : 0));
  }
};

template <class T>
void cross_entropy_gradient(const CrossEntropyGradient& op, const Stream& stream) {
  for_each(op.logits.numel(), GradientsOfLogits<T>{LabelledLogits<T>(op), op.loss_gradients, op.logit_gradients},
           stream);
}

const KernelRegistration softmax_kernels[] = {
    PADDLE_DP_GPU_KERNEL(LogSumExp, log_sum_exp), PADDLE_DP_GPU_KERNEL(Softmax, softmax),
    PADDLE_DP_GPU_KERNEL(SoftmaxGradient, softmax_gradient), PADDLE_DP_GPU_KERNEL(CrossEntropy, cross_entropy),
    PADDLE_DP_GPU_KERNEL(CrossEntropyGradient, cross_entropy_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
