#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/batch_norm_channels.h"
#include "runtime/kernels/functions/activations.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp::cuda {
namespace {

// Hands `action` each element's number and channel. A 32-bit remainder is several times as fast as a 64-bit one.
template <class Action>
struct WithChannel {
  Action action;
  uint32_t channels;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    action(i, i <= UINT32_MAX ? static_cast<uint32_t>(i) % channels : i % channels);
  }
};

template <class Action>
void for_each_element(const Tensor& matrix, const Action& action, const Stream& stream) {
  for_each(matrix.numel(), WithChannel<Action>{action, static_cast<uint32_t>(matrix.size(1))}, stream);
}

// `ColumnSums` of one matrix, which may be empty.
void sum_channels(const Tensor& input, const Tensor& centres, const Tensor& factor, const Tensor& sums,
                  const Stream& stream) {
  const Shape shape{1, input.size(0), input.size(1)};
  if (shape[2] == 0) return;
  launch(ColumnSums{input.reshape(shape), centres.reshape({1, shape[2]}), factor ? factor.reshape(shape) : factor,
                    sums.reshape({2, 1, shape[2]})},
         stream);
}

template <class T>
struct ChoosePivots {
  Elements<T> input;
  double* pivots;
  bool has_rows;

  PADDLE_DP_PORTABLE void operator()(int64_t c) const { pivots[c] = has_rows ? batch_norm::leading_bits(input[c]) : 0; }
};

template <class T>
void run_batch_norm(const BatchNormTotals& op, const Stream& stream) {
  const int64_t rows = op.input.size(0), channels = op.input.size(1);
  const Tensor room = scratch({3, channels}, float64, stream);
  const Tensor sums = room.slice(0, 1, 2);
  for_each(channels, ChoosePivots<T>{op.input, room.data<double>(), rows > 0}, stream);
  sum_channels(op.input, room[0], {}, sums, stream);
  for_each(channels, batch_norm::StoreTotals{room.data<double>(), sums, op.totals, static_cast<double>(rows)}, stream);
}

template <class T>
struct NormalizeChannels {
  Elements<T> input, residual, output;
  batch_norm::Lines<T> lines;
  bool relu;

  PADDLE_DP_PORTABLE void operator()(int64_t i, int64_t c) const {
    T result = lines.at(c, input[i]);
    if (residual) result += residual[i];
    output.set(i, relu ? fn::Relu{}.apply(result) : result);
  }
};

template <class T>
void run_batch_norm(const BatchNormForward& op, const Stream& stream) {
  for_each(op.input.size(1), batch_norm::StoreCoefficients<T>(op), stream);
  for_each_element(op.input, NormalizeChannels<T>{op.input, op.residual, op.output, {op.coefficients}, op.relu},
                   stream);
}

// The gradient before the ReLU, whose result is read from `output` if that is given.
template <class T>
struct PassedGradient {
  Elements<T> input, output, gradient;
  batch_norm::Lines<T> lines;
  bool relu;

  PADDLE_DP_PORTABLE T operator()(int64_t i, int64_t c) const {
    return relu ? fn::WherePositive{}.apply(output ? output[i] : lines.at(c, input[i]), gradient[i]) : gradient[i];
  }
};

template <class T>
struct StorePassedGradient {
  PassedGradient<T> passed;
  Elements<T> result;

  PADDLE_DP_PORTABLE void operator()(int64_t i, int64_t c) const { result.set(i, passed(i, c)); }
};

template <class T>
void run_batch_norm(const BatchNormGradientSums& op, const Stream& stream) {
  Tensor passed = op.output_gradient;
  if (op.relu) {
    passed = op.output ? op.passed_gradient : scratch(op.input.shape(), op.input.dtype(), stream);
    const PassedGradient<T> gradient{op.input, op.output, op.output_gradient, {op.coefficients}, true};
    for_each_element(op.input, StorePassedGradient<T>{gradient, passed}, stream);
  }
  sum_channels(op.input, op.statistics[batch_norm::mean], passed, op.sums, stream);
  for_each(op.input.size(1), batch_norm::StoreParameterGradients<T>(op), stream);
}

template <class T>
struct ChannelInputGradients {
  PassedGradient<T> passed;
  batch_norm::Lines<T> through_batch;
  Elements<T> result;

  PADDLE_DP_PORTABLE void operator()(int64_t i, int64_t c) const {
    const T direct = passed(i, c) * passed.lines.slope(c);
    result.set(i, through_batch.table ? through_batch.at(c, passed.input[i]) + direct : direct);
  }
};

template <class T>
void run_batch_norm(const BatchNormInputGradient& op, const Stream& stream) {
  const Tensor room = op.sums ? scratch(op.coefficients.shape(), op.coefficients.dtype(), stream) : Tensor{};
  if (room) for_each(op.input.size(1), batch_norm::StoreGradientLines<T>{op.statistics, op.sums, {room}}, stream);
  const PassedGradient<T> passed{op.input, {}, op.output_gradient, {op.coefficients}, op.relu};
  for_each_element(op.input, ChannelInputGradients<T>{passed, {room}, op.input_gradient}, stream);
}

// The statistics are always float64, so only the input tells the type to compute in.
template <class Primitive>
void batch_norm_kernel(const Primitive& op, const Stream& stream) {
  op.input.dtype() == float64 ? run_batch_norm<double>(op, stream) : run_batch_norm<float>(op, stream);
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
