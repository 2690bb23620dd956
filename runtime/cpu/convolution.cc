// float32 goes to oneDNN, or for some gradients to Winograd's algorithm. float64, which oneDNN lacks, is a plain loop.
#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/onednn_convolution.h"
#include "runtime/cpu/onednn_matmul.h"
#include "runtime/cpu/winograd.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

double& element(const Tensor& tensor, int64_t i, int64_t j, int64_t y, int64_t x) {
  const Shape& strides = tensor.strides();
  return tensor.data<double>()[i * strides[0] + j * strides[1] + y * strides[2] + x * strides[3]];
}

// Calls `visit(input, weight, output)` with the three elements of each product in the convolution.
template <class Visit>
void for_each_product(const ConvolutionGeometry& geometry, const Tensor& input, const Tensor& weight,
                      const Tensor& output, const Visit& visit) {
  const Shape& filter = weight.shape();
  const Shape& result = output.shape();
  for (int64_t pixel = 0; pixel < result[0] * result[2] * result[3]; ++pixel) {
    const int64_t image = pixel / (result[2] * result[3]);
    const int64_t y = pixel / result[3] % result[2];
    const int64_t x = pixel % result[3];
    for (int64_t tap = 0; tap < filter[2] * filter[3]; ++tap) {
      const int64_t dy = tap / filter[3];
      const int64_t dx = tap % filter[3];
      const int64_t row = y * geometry.stride[0] - geometry.padding[0] + dy * geometry.dilation[0];
      const int64_t column = x * geometry.stride[1] - geometry.padding[1] + dx * geometry.dilation[1];
      if (row < 0 || row >= input.size(2) || column < 0 || column >= input.size(3)) continue;
      for (int64_t out = 0; out < filter[0]; ++out) {
        const int64_t first_in = out / (filter[0] / geometry.groups) * filter[1];
        for (int64_t in = 0; in < filter[1]; ++in) {
          visit(element(input, image, first_in + in, row, column), element(weight, out, in, dy, dx),
                element(output, image, out, y, x));
        }
      }
    }
  }
}

void run_in_double(const Convolution& op) {
  op.bias ? op.output.copy_from(op.bias.reshape({-1, 1, 1})) : op.output.fill(0);
  for_each_product(op.geometry, op.input, op.weight, op.output, [](double x, double w, double& y) { y += x * w; });
  if (op.relu) launch(Map<fn::Relu>{{}, {op.output}, op.output});
}

void run_in_double(const ConvolutionInputGradient& op) {
  op.input_gradient.fill(0);
  for_each_product(op.geometry, op.input_gradient, op.weight, op.output_gradient,
                   [](double& x, double w, double y) { x += w * y; });
}

void run_in_double(const ConvolutionWeightGradient& op) {
  op.weight_gradient.fill(0);
  for_each_product(op.geometry, op.input, op.weight_gradient, op.output_gradient,
                   [](double x, double& w, double y) { w += x * y; });
}

void run_in_float(const Convolution& op) { run_on_onednn(op); }

void run_in_float(const ConvolutionInputGradient& op) {
  suits_winograd(op.geometry, op.weight.shape(), op.output_gradient.shape()) ? run_by_winograd(op) : run_on_onednn(op);
}

void sum_in_one_run(const ConvolutionWeightGradient& op) {
  suits_winograd(op.geometry, op.weight_gradient.shape(), op.output_gradient.shape()) ? run_by_winograd(op)
                                                                                      : run_on_onednn(op);
}

// The same problem for `length` of the output's entries on `axis`: some samples, rows or columns.
ConvolutionWeightGradient piece_of(ConvolutionWeightGradient op, int axis, int64_t first, int64_t length) {
  op.output_gradient = channels_last(op.output_gradient.slice(axis, first, length));
  if (axis == 0) return op.input = op.input.slice(0, first, length), op;
  const int64_t stride = op.geometry.stride[axis - 2];
  const int64_t reach = op.geometry.dilation[axis - 2] * (op.weight_gradient.size(axis) - 1) + 1;
  const int64_t start = first * stride - std::exchange(op.geometry.padding[axis - 2], 0);
  const Tensor padded = empty_images(op.input.shape().with(axis, (length - 1) * stride + reach), op.input.dtype(), cpu);
  padded.fill(0);
  const int64_t from = std::max<int64_t>(start, 0);
  const int64_t count = std::min(start + padded.size(axis), op.input.size(axis)) - from;
  if (count > 0) padded.slice(axis, from - start, count).copy_from(op.input.slice(axis, from, count));
  op.input = padded;
  return op;
}

// Each weight's gradient is a sum over all output positions, whose error in float32 grows with their number. So many
// positions are taken in pieces, whose sums are added in float64.
void run_in_float(const ConvolutionWeightGradient& op) {
  constexpr int64_t most_positions = 1 << 16;
  const Shape& output = op.output_gradient.shape();
  const int64_t positions = output.with(1, 1).numel();
  if (positions <= most_positions) return sum_in_one_run(op);
  int axis = 0;
  if (output[0] == 1) axis = output[2] > 1 ? 2 : 3;
  const int64_t step = std::max<int64_t>(most_positions / (positions / output[axis]), 1);
  const Tensor total = Tensor::zeros(op.weight_gradient.shape(), float64);
  for (int64_t first = 0; first < output[axis]; first += step) {
    run_in_float(piece_of(op, axis, first, std::min(step, output[axis] - first)));
    launch(Map<fn::Add>{{}, {total, op.weight_gradient}, total});
  }
  op.weight_gradient.copy_from(total);
}

const Tensor& filters_of(const auto& op) { return op.weight; }
const Tensor& filters_of(const ConvolutionWeightGradient& op) { return op.weight_gradient; }

template <class Primitive>
void convolution_kernel(const Primitive& op, const Stream& stream) {
  // oneDNN multiplies bfloat16 channels in pairs. An odd one out would be paired with 0 times its neighbour, which is
  // NaN if that is infinite.
  const Tensor& filters = filters_of(op);
  bool is_native = has_native_bfloat16() && filters.size(1) % 2 == 0 && filters.size(0) / op.geometry.groups % 2 == 0;
  const auto note = [&](const Tensor& tensor) { is_native &= !tensor || tensor.dtype() == bfloat16; };
  Primitive::tensors(op, note, note);
  is_native ? run_on_onednn(op) : floating_kernel<Primitive, run_in_float, run_in_double>(op, stream);
}

const KernelRegistration convolution_kernels[] = {{DeviceKind::cpu, convolution_kernel<Convolution>},
                                                  {DeviceKind::cpu, convolution_kernel<ConvolutionInputGradient>},
                                                  {DeviceKind::cpu, convolution_kernel<ConvolutionWeightGradient>}};

}  // namespace
}  // namespace paddle_dp
