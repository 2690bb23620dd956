#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/log_summing.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp::cuda {
namespace {

// The gradient of one row's loss by its logits, times `weight`. It is 0 from the column `classes` on.
template <class T>
struct RowErrors {
  T shift, log_sum, weight;
  int64_t label, classes;

  template <int Width>
  PADDLE_DP_PORTABLE Pack<T, Width> from(int64_t j, Pack<T, Width> logits) const {
    for (int k = 0; k < Width; ++k) {
      const T error = weight * math::exp((logits[k] - shift) - log_sum) - (j + k == label ? weight : 0);
      logits[k] = j + k < classes ? error : 0;
    }
    return logits;
  }
};

template <class T, int Width>
struct ClassifyRows : LogSumming<T> {
  using Value = typename LogSumming<T>::Value;
  Elements<T> logits, log_sums, losses, gradients;
  Elements<int64_t> labels;
  int64_t columns, classes, ignored;
  T gain;
  FaultReport* faults;

  PADDLE_DP_PORTABLE int64_t length(int64_t row) const {
    return labels[row] == ignored ? 0 : divide_up(classes, Width);
  }
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t pack) const {
    return this->of_pack(load<Width>(logits, row * columns + pack * Width), classes - pack * Width);
  }
  PADDLE_DP_PORTABLE void finish(int64_t row, Value all) const {
    const int64_t label = labels[row];
    const bool counts = label != ignored && faults->admits(label, classes, FaultKind::outside_classes);
    losses.set(row, counts ? (all.shift() - logits[row * columns + label]) + all.log_sum() : 0);
    if (!log_sums) return;
    log_sums.set(2 * row, counts ? all.shift() : 0);
    log_sums.set(2 * row + 1, counts ? all.log_sum() : 0);
  }
  PADDLE_DP_PORTABLE void spread(int64_t row, Value all, Places packs) const {
    if (!gradients) return;
    const RowErrors<T> errors{all.shift(), all.log_sum(), gain, labels[row], labels[row] == ignored ? 0 : classes};
    for (int64_t j = packs.first * Width; j < packs.end * Width; j += packs.step * Width)
      store(gradients, row * columns + j, errors.from(j, load<Width>(logits, row * columns + j)));
  }
};

bool cross_entropy_fits_packs(const CrossEntropy& op) {
  return fit_packs(op.logits.size(1), {op.logits, op.logit_gradients});
}

template <class T, int Width>
void cross_entropy(const CrossEntropy& op, const Stream& stream) {
  const int64_t columns = op.logits.size(1);
  const ClassifyRows<T, Width> rows{{},
                                    op.logits,
                                    op.log_sums,
                                    op.losses,
                                    op.logit_gradients,
                                    op.labels,
                                    columns,
                                    columns - op.padding,
                                    op.ignored,
                                    static_cast<T>(op.gain),
                                    fault_report()};
  fold_in_blocks(along_rows(op.logits, Width), rows, stream);
}

template <class T, int Width>
struct GradientsOfLogits {
  Elements<T> logits, log_sums, loss_gradients, gradients;
  Elements<int64_t> labels;
  Divisor classes;
  int64_t ignored;

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    const int64_t at = pack * Width;
    const int64_t row = at / classes;
    const RowErrors<T> errors{log_sums[2 * row], log_sums[2 * row + 1], loss_gradients[row], labels[row],
                              labels[row] == ignored ? 0 : int64_t{classes}};
    store(gradients, at, errors.from(at % classes, load<Width>(logits, at)));
  }
};

bool cross_entropy_gradient_fits_packs(const CrossEntropyGradient& op) {
  return fit_packs(op.logits.size(1), {op.logits, op.logit_gradients});
}

template <class T, int Width>
void cross_entropy_gradient(const CrossEntropyGradient& op, const Stream& stream) {
  const GradientsOfLogits<T, Width> gradients{op.logits, op.log_sums,       op.loss_gradients, op.logit_gradients,
                                              op.labels, op.logits.size(1), op.ignored};
  for_each(op.logits.numel() / Width, gradients, stream);
}

const KernelRegistration cross_entropy_kernels[] = {
    PADDLE_DP_GPU_PACKED_KERNEL(CrossEntropy, cross_entropy),
    PADDLE_DP_GPU_PACKED_KERNEL(CrossEntropyGradient, cross_entropy_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
