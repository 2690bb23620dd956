#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/log_summing.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp::cuda {
namespace {

template <class T, int Width>
struct LogSumsOfRows : LogSumming<T> {
  using Value = typename LogSumming<T>::Value;
  Elements<T> input, output;
  int64_t classes;

  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t pack) const {
    return this->of_pack(load<Width>(input, row * classes + pack * Width));
  }
  PADDLE_DP_PORTABLE void finish(int64_t row, Value all) const {
    output.set(2 * row, all.shift());
    output.set(2 * row + 1, all.log_sum());
  }
};

bool log_sum_exp_fits_packs(const LogSumExp& op) { return fit_packs(op.input.size(1), {op.input}); }

template <class T, int Width>
void log_sum_exp(const LogSumExp& op, const Stream& stream) {
  fold_all(along_rows(op.input, Width), LogSumsOfRows<T, Width>{{}, op.input, op.output, op.input.size(1)}, stream);
}

template <class T, int Width>
struct SoftmaxOfRows : LogSumming<T> {
  using Value = typename LogSumming<T>::Value;
  Elements<T> input, output;
  int64_t columns;
  BasicCausalRows<Divisor> causal;

  PADDLE_DP_PORTABLE int64_t length(int64_t row) const { return divide_up(causal.visible(row, columns), Width); }
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t pack) const {
    return this->of_pack(load<Width>(input, row * columns + pack * Width), causal.visible(row, columns) - pack * Width);
  }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, Value /*all*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, Value all, Places packs) const {
    const int64_t visible = all.largest == this->identity().largest ? 0 : causal.visible(row, columns);
    const T share = 1 / all.sum;
    for (int64_t j = packs.first * Width; j < packs.end * Width; j += packs.step * Width) {
      auto x = j < visible ? load<Width>(input, row * columns + j) : Pack<T, Width>{};
      for (int k = 0; k < Width; ++k)
        x[k] = j + k < visible ? math::exp((x[k] - all.largest) * this->scale) * share : 0;
      store(output, row * columns + j, x);
    }
  }
};

bool softmax_fits_packs(const Softmax& op) { return fit_packs(op.input.size(1), {op.input, op.output}); }

template <class T, int Width>
void softmax(const Softmax& op, const Stream& stream) {
  const SoftmaxOfRows<T, Width> rows{
      {static_cast<T>(op.scale)}, op.input, op.output, op.input.size(1), {op.causal.period, op.causal.first}};
  fold_in_blocks(along_rows(op.input, Width), rows, stream);
}

template <class T, int Width>
struct SoftmaxGradientOfRows : Summing<T> {
  Elements<T> probabilities, output_gradient, input_gradient;
  int64_t columns;
  T scale;

  PADDLE_DP_PORTABLE T term(int64_t row, int64_t pack) const {
    const int64_t at = row * columns + pack * Width;
    const auto p = load<Width>(probabilities, at), g = load<Width>(output_gradient, at);
    T sum = 0;
    for (int k = 0; k < Width; ++k) sum += p[k] * g[k];
    return sum;
  }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, T /*mean*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, T mean, Places packs) const {
    for (int64_t pack = packs.first; pack < packs.end; pack += packs.step) {
      const int64_t at = row * columns + pack * Width;
      const auto p = load<Width>(probabilities, at);
      auto g = load<Width>(output_gradient, at);
      for (int k = 0; k < Width; ++k) g[k] = scale * p[k] * (g[k] - mean);
      store(input_gradient, at, g);
    }
  }
};

bool softmax_gradient_fits_packs(const SoftmaxGradient& op) {
  return fit_packs(op.probabilities.size(1), {op.probabilities, op.output_gradient, op.input_gradient});
}

template <class T, int Width>
void softmax_gradient(const SoftmaxGradient& op, const Stream& stream) {
  const SoftmaxGradientOfRows<T, Width> rows{
      {}, op.probabilities, op.output_gradient, op.input_gradient, op.probabilities.size(1), static_cast<T>(op.scale)};
  fold_in_blocks(along_rows(op.probabilities, Width), rows, stream);
}

const KernelRegistration softmax_kernels[] = {PADDLE_DP_GPU_PACKED_KERNEL(LogSumExp, log_sum_exp),
                                              PADDLE_DP_GPU_PACKED_KERNEL(Softmax, softmax),
                                              PADDLE_DP_GPU_PACKED_KERNEL(SoftmaxGradient, softmax_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
