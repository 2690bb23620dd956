#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/sum_pair.h"
#include "runtime/kernels/batch_norm_channels.h"
#include "runtime/kernels/functions/activations.h"

namespace paddle_dp::cuda {
namespace {

template <int Width>
using SumPairs = Pack<SumPair<double>, Width>;

template <class T, int Width>
struct TotalsOfChannels : Summing<SumPairs<Width>> {
  Elements<T> input;
  batch_norm::StoreTotals store_totals;
  int64_t channels;

  PADDLE_DP_PORTABLE SumPairs<Width> term(int64_t pack, int64_t row) const {
    const auto first = load<Width>(input, pack * Width), x = load<Width>(input, row * channels + pack * Width);
    SumPairs<Width> terms;
    for (int k = 0; k < Width; ++k) {
      const double rest = static_cast<double>(x[k]) - batch_norm::leading_bits(first[k]);
      terms[k] = {rest, rest * rest};
    }
    return terms;
  }
  PADDLE_DP_PORTABLE void finish(int64_t pack, const SumPairs<Width>& sums) const {
    const auto first = store_totals.rows > 0 ? load<Width>(input, pack * Width) : Pack<T, Width>{};
    for (int k = 0; k < Width; ++k)
      store_totals(pack * Width + k, batch_norm::leading_bits(first[k]), sums[k].plain, sums[k].products);
  }
};

template <class T, int Width>
void run_batch_norm(const BatchNormTotals& op, const Stream& stream) {
  fold_all(along_columns(op.input, Width),
           TotalsOfChannels<T, Width>{{}, op.input, batch_norm::StoreTotals(op), op.input.size(1)}, stream);
}

template <class T, int Width>
struct NormalizeChannels {
  Elements<T> input, residual, output;
  batch_norm::Lines<T> lines;
  Divisor channels;
  bool relu;

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    const int64_t at = pack * Width, channel = at % channels;
    auto y = load<Width>(input, at);
    for (int k = 0; k < Width; ++k) y[k] = lines.at(channel + k, y[k]);
    if (residual) y = y + load<Width>(residual, at);
    for (int k = 0; k < Width; ++k) y[k] = relu ? fn::Relu{}.apply(y[k]) : y[k];
    store(output, at, y);
  }
};

template <class T, int Width>
void run_batch_norm(const BatchNormForward& op, const Stream& stream) {
  const int64_t channels = op.input.size(1);
  for_each(channels, batch_norm::StoreCoefficients<T>(op), stream);
  for_each(op.input.numel() / Width,
           NormalizeChannels<T, Width>{op.input, op.residual, op.output, {op.coefficients}, channels, op.relu}, stream);
}

// The gradient before the ReLU, whose result is read from `output` if that is given, and else made again from `x`.
template <class T, int Width>
struct PassedGradient {
  Elements<T> output, gradient;
  batch_norm::Lines<T> lines;
  bool relu;

  PADDLE_DP_PORTABLE Pack<T, Width> operator()(int64_t at, int64_t channel, const Pack<T, Width>& x) const {
    auto g = load<Width>(gradient, at);
    if (!relu) return g;
    const auto y = load_or_zeros<Width>(output, at);
    for (int k = 0; k < Width; ++k) g[k] = fn::WherePositive{}.apply(output ? y[k] : lines.at(channel + k, x[k]), g[k]);
    return g;
  }
};

// A fold takes each term once, so `term` can also store the passed gradient.
template <class T, int Width>
struct GradientSumsOfChannels : Summing<SumPairs<Width>> {
  Elements<T> input, passed_gradient;
  PassedGradient<T, Width> passed;
  batch_norm::StoreParameterGradients<T> store_gradients;

  PADDLE_DP_PORTABLE SumPairs<Width> term(int64_t pack, int64_t row) const {
    const batch_norm::ChannelTable<double>& statistics = store_gradients.statistics;
    const int64_t channel = pack * Width, at = row * statistics.channels + channel;
    const auto x = load<Width>(input, at);
    const auto g = passed(at, channel, x);
    if (passed_gradient) store(passed_gradient, at, g);
    SumPairs<Width> terms;
    for (int k = 0; k < Width; ++k) terms[k] = {g[k], g[k] * (x[k] - statistics(batch_norm::mean, channel + k))};
    return terms;
  }
  PADDLE_DP_PORTABLE void finish(int64_t pack, const SumPairs<Width>& sums) const {
    for (int k = 0; k < Width; ++k) {
      store_gradients.sums(0, pack * Width + k) = sums[k].plain;
      store_gradients.sums(1, pack * Width + k) = sums[k].products;
      store_gradients(pack * Width + k);
    }
  }
};

template <class T, int Width>
void run_batch_norm(const BatchNormGradientSums& op, const Stream& stream) {
  const GradientSumsOfChannels<T, Width> sums{{},
                                              op.input,
                                              op.passed_gradient,
                                              {op.output, op.output_gradient, {op.coefficients}, op.relu},
                                              batch_norm::StoreParameterGradients<T>(op)};
  fold_all(along_columns(op.input, Width), sums, stream);
}

template <class T, int Width>
struct ChannelInputGradients {
  Elements<T> input, result;
  PassedGradient<T, Width> passed;
  batch_norm::Lines<T> through_batch;
  Divisor channels;

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    const int64_t at = pack * Width, channel = at % channels;
    const auto x = load<Width>(input, at);
    auto g = passed(at, channel, x);
    for (int k = 0; k < Width; ++k) {
      g[k] *= passed.lines.slope(channel + k);
      if (through_batch.table) g[k] += through_batch.at(channel + k, x[k]);
    }
    store(result, at, g);
  }
};

template <class T, int Width>
void run_batch_norm(const BatchNormInputGradient& op, const Stream& stream) {
  const int64_t channels = op.input.size(1);
  const Tensor room = op.sums ? scratch(op.coefficients.shape(), op.coefficients.dtype(), stream) : Tensor{};
  if (room) for_each(channels, batch_norm::StoreGradientLines<T>{op.statistics, op.sums, {room}}, stream);
  const PassedGradient<T, Width> passed{{}, op.output_gradient, {op.coefficients}, op.relu};
  for_each(op.input.numel() / Width,
           ChannelInputGradients<T, Width>{op.input, op.input_gradient, passed, {room}, channels}, stream);
}

// The statistics are always float64, so only the input tells the type to compute in.
template <class Primitive>
void batch_norm_kernel(const Primitive& op, const Stream& stream) {
  if (op.input.dtype() == float64) return run_batch_norm<double, 1>(op, stream);
  bool fits = true;
  const auto note = [&](const Tensor& tensor) {
    fits &= tensor.dtype() == float64 || fit_packs(op.input.size(1), {tensor});
  };
  Primitive::tensors(op, note, note);
  fits ? run_batch_norm<float, pack_width>(op, stream) : run_batch_norm<float, 1>(op, stream);
}

void track_statistics(const BatchNormTracking& op, const Stream& stream) {
  const int64_t channels = op.statistics.size(1);
  op.running_mean.dtype() == float64 ? for_each(channels, batch_norm::TrackStatistics<double>(op), stream)
                                     : for_each(channels, batch_norm::TrackStatistics<float>(op), stream);
}

const KernelRegistration batch_norm_kernels[] = {{DeviceKind::gpu, batch_norm_kernel<BatchNormTotals>},
                                                 {DeviceKind::gpu, batch_norm_kernel<BatchNormForward>},
                                                 {DeviceKind::gpu, batch_norm_kernel<BatchNormGradientSums>},
                                                 {DeviceKind::gpu, batch_norm_kernel<BatchNormInputGradient>},
                                                 {DeviceKind::gpu, track_statistics}};

}  // namespace
}  // namespace paddle_dp::cuda
