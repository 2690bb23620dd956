#include "runtime/cpu/column_loop.h"
#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/kernels/batch_norm_channels.h"
#include "runtime/kernels/functions/activations.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/batch_norm_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

using namespace batch_norm;

void for_channels(const Tensor& table, const auto& action) {
  for (int64_t c = 0; c < table.size(-1); ++c) action(c);
}

template <class T, class Factor>
HWY_FLATTEN HWY_NOINLINE void sum_piece(const SummedMatrix<T> matrix, int64_t start, const Factor factor) {
  sum_columns(matrix, [&](int64_t at, int64_t c, double gap) { return factor(start + at, c, gap); });
}

// `sum_columns` into `sums`[2, channels]. The threads share pieces of a fixed size, so their number changes no bit.
template <class T>
void sum_channels(const Tensor& input, const double* centres, const Tensor& sums, const auto& factor) {
  constexpr int64_t piece = 2048;
  const int64_t rows = input.size(0), channels = input.size(1), pieces = (rows + piece - 1) / piece;
  const Tensor partial = Tensor::empty({pieces, 2 * channels}, float64);
  parallel_for(pieces, piece * channels, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      double* own = partial.data<double>() + i * 2 * channels;
      const int64_t start = i * piece * channels;
      sum_piece<T>({input.data<T>() + start, centres, own, own + channels, std::min(piece, rows - i * piece), channels},
                   start, factor);
    }
  });
  std::fill_n(sums.data<double>(), 2 * channels, 0);
  for (int64_t i = 0; i < pieces; ++i) {
    for (int64_t j = 0; j < 2 * channels; ++j) sums.data<double>()[j] += partial.data<double>()[i * 2 * channels + j];
  }
}

template <class T, class Value>
HWY_FLATTEN HWY_NOINLINE void fill_rows(T* output, int64_t channels, int64_t first, int64_t last, const Value value) {
  for (int64_t at = first * channels; at < last * channels; at += channels) {
    for_channel_blocks(channels, [&](int64_t column, auto width) {
      for_lanes(width, [&](int64_t c) { output[at + column + c] = value(at + column + c, column + c); });
    });
  }
}

// Sets each element to `value(its number, its channel)`.
template <class T>
void fill_matrix(const Tensor& output, const auto& value) {
  parallel_for(output.size(0), output.size(1),
               [&](int64_t first, int64_t last) { fill_rows(output.data<T>(), output.size(1), first, last, value); });
}

// Calls `action` with `flag` as a constant, so that no loop has to test it.
void with_constant(bool flag, const auto& action) { flag ? action(std::true_type{}) : action(std::false_type{}); }

template <class T>
void run(const BatchNormTotals& op) {
  const int64_t rows = op.input.size(0);
  const Tensor room = Tensor::empty({3, op.input.size(1)}, float64);
  const Tensor sums = room.slice(0, 1, 2);
  auto* pivot = room.data<double>();
  for_channels(room, [&](int64_t c) { pivot[c] = rows > 0 ? leading_bits(op.input.data<T>()[c]) : 0; });
  sum_channels<T>(op.input, pivot, sums, [](int64_t, int64_t, double gap) { return gap; });
  const ChannelTable<double> sums_of_rests(sums);
  for_channels(
      room, [&, store = StoreTotals(op)](int64_t c) { store(c, pivot[c], sums_of_rests(0, c), sums_of_rests(1, c)); });
}

template <class T>
void run(const BatchNormForward& op) {
  for_channels(op.input, StoreCoefficients<T>(op));
  const Lines<T> lines{op.coefficients};
  const T *x = op.input.data<T>(), *residual = op.residual.data<T>();
  with_constant(op.relu, [&](auto relu) {
    const auto activated = [=](T y) { return relu ? fn::Relu{}.apply(y) : y; };
    if (!op.residual)
      return fill_matrix<T>(op.output, [=](int64_t i, int64_t c) { return activated(lines.at(c, x[i])); });
    fill_matrix<T>(op.output, [=](int64_t i, int64_t c) { return activated(lines.at(c, x[i]) + residual[i]); });
  });
}

// Calls `action` with a function of an element's number and channel, which gives its gradient before the ReLU.
template <class T>
void with_passed_gradient(const auto& op, const auto& action) {
  const Lines<T> lines{op.coefficients};
  const T *x = op.input.template data<T>(), *g = op.output_gradient.template data<T>();
  if (!op.relu) return action([=](int64_t i, int64_t /*channel*/) { return g[i]; });
  action([=](int64_t i, int64_t c) { return fn::WherePositive{}.apply(lines.at(c, x[i]), g[i]); });
}

template <class T>
void run(const BatchNormGradientSums& op) {
  const auto sum_up = [&](const auto& passed) {
    sum_channels<T>(op.input, op.statistics[mean].data<double>(), op.sums,
                    [=](int64_t i, int64_t c, double /*gap*/) -> double { return passed(i, c); });
  };
  if (op.output) {
    const T *y = op.output.data<T>(), *g = op.output_gradient.data<T>();
    T* passed = op.passed_gradient.data<T>();
    sum_up([=](int64_t i, int64_t /*channel*/) { return passed[i] = fn::WherePositive{}.apply(y[i], g[i]); });
  } else {
    with_passed_gradient<T>(op, sum_up);
  }
  for_channels(op.input, StoreParameterGradients<T>(op));
}

template <class T>
void run(const BatchNormInputGradient& op) {
  const Tensor room = Tensor::empty_like(op.coefficients);
  const Lines<T> forward{op.coefficients}, through_batch{room};
  if (op.sums) for_channels(op.input, StoreGradientLines<T>{op.statistics, op.sums, through_batch});
  const T* x = op.input.data<T>();
  with_passed_gradient<T>(op, [&](const auto& passed) {
    const auto direct = [=](int64_t i, int64_t c) { return passed(i, c) * forward.slope(c); };
    if (!op.sums) return fill_matrix<T>(op.input_gradient, direct);
    fill_matrix<T>(op.input_gradient, [=](int64_t i, int64_t c) { return through_batch.at(c, x[i]) + direct(i, c); });
  });
}

// The statistics are always float64, so only the input tells the type to compute in.
template <class Primitive>
void run_in_type_of_input(const Primitive& op) {
  op.input.dtype() == float64 ? run<double>(op) : run<float>(op);
}

template <class Primitive>
void register_kernel() {
  constexpr auto kernel = run_in_type_of_input<Primitive>;
  KernelRegistration(DeviceKind::cpu, floating_kernel<Primitive, kernel, kernel>);
}

void track_statistics(const BatchNormTracking& op, const Stream& /*stream*/) {
  op.running_mean.dtype() == float64 ? for_channels(op.statistics, TrackStatistics<double>(op))
                                     : for_channels(op.statistics, TrackStatistics<float>(op));
}

void register_batch_norm_kernels() {
  register_kernel<BatchNormTotals>();
  register_kernel<BatchNormForward>();
  register_kernel<BatchNormGradientSums>();
  register_kernel<BatchNormInputGradient>();
  KernelRegistration(DeviceKind::cpu, track_statistics);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_batch_norm_kernels)
#endif
