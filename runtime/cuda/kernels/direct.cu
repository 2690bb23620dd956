#include "runtime/cuda/kernels/direct.h"
#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/pixels.h"
#include "runtime/kernels/functions.h"

namespace paddle_dp::cuda {
namespace {

// Stores the outputs of a product, whose innermost axis has `columns` entries.
template <class T>
struct Epilogue {
  Elements<T> bias, output;
  Divisor columns;
  bool relu;

  PADDLE_DP_PORTABLE void store(int64_t i, T sum) const {
    if (bias) sum += bias[i % columns];
    output.set(i, relu ? fn::Relu{}.apply(sum) : sum);
  }
  PADDLE_DP_PORTABLE void operator()(int64_t i) const { store(i, output[i]); }
};

template <class T>
struct StridedMatrices {
  explicit StridedMatrices(const Tensor& tensor)
      : elements(tensor),
        batch_step(tensor.strides()[0]),
        row_step(tensor.strides()[1]),
        column_step(tensor.strides()[2]) {}

  PADDLE_DP_PORTABLE T at(int64_t batch, int64_t row, int64_t column) const {
    return elements[batch * batch_step + row * row_step + column * column_step];
  }

  Elements<T> elements;
  int64_t batch_step, row_step, column_step;
};

template <class T>
struct DotProducts : Summing<T> {
  StridedMatrices<T> left, right;
  Divisor rows;
  Epilogue<T> epilogue;

  PADDLE_DP_PORTABLE T term(int64_t output, int64_t k) const {
    const int64_t line = output / epilogue.columns;
    return left.at(line / rows, line % rows, k) * right.at(line / rows, k, output % epilogue.columns);
  }
  PADDLE_DP_PORTABLE void finish(int64_t output, T sum) const { epilogue.store(output, sum); }
};

template <class T>
void multiply(const Matmul& op, const Stream& stream) {
  const DotProducts<T> products{{},
                                StridedMatrices<T>(op.left),
                                StridedMatrices<T>(op.right),
                                op.output.size(1),
                                {op.bias, op.output, op.output.size(2), op.relu}};
  const Adjacent adjacent = products.right.row_step == 1 ? Adjacent::terms : Adjacent::outputs;
  fold_all({op.output.numel(), op.left.size(2), adjacent}, products, stream);
}

// One weight: it joins the `in`-th input channel of its group to the output channel `out`.
struct Tap {
  int64_t out, in, y, x;
};

// The tensors of a convolution, or their gradients.
template <class T>
struct Convolving : Summing<T> {
  Convolving(const ConvolutionGeometry& its_geometry, const Tensor& inputs, const Tensor& weights,
             const Tensor& outputs)
      : geometry(its_geometry),
        in(inputs),
        out(outputs),
        filter(weights),
        area(filter.height * filter.width),
        group_outputs(outputs.size(1) / geometry.groups),
        strides{geometry.stride[0], geometry.stride[1]},
        input(inputs),
        weight(weights),
        output(outputs) {}

  PADDLE_DP_PORTABLE Tap tap(int64_t offset) const {
    const int64_t plane = offset / area;
    return {plane / filter.channels, plane % filter.channels, offset % area / filter.width, offset % filter.width};
  }
  // The input that `tap` multiplies for the output at `result`; 0 in the padding.
  PADDLE_DP_PORTABLE T input_under(Tap tap, Pixel result) const {
    const int64_t y = result.y * geometry.stride[0] - geometry.padding[0] + tap.y * geometry.dilation[0];
    const int64_t x = result.x * geometry.stride[1] - geometry.padding[1] + tap.x * geometry.dilation[1];
    if (y < 0 || y >= in.height || x < 0 || x >= in.width) return 0;
    return input[in.offset({result.image, y, x, tap.out / group_outputs * filter.channels + tap.in})];
  }

  ConvolutionGeometry geometry;
  ImageLayout in, out, filter;
  Divisor area, group_outputs, strides[2];
  Elements<T> input, weight, output;
};

template <class T>
struct ConvolveOutputs : Convolving<T> {
  using Convolving<T>::Convolving;

  PADDLE_DP_PORTABLE T term(int64_t at, int64_t i) const {
    const Pixel result = this->out.pixel(at);
    const int64_t offset = result.channel * this->filter.channels * this->area + i;
    return this->weight[offset] * this->input_under(this->tap(offset), result);
  }
  PADDLE_DP_PORTABLE void finish(int64_t at, T sum) const { this->output.set(at, sum); }
};

template <class T>
struct ConvolveInputs : Convolving<T> {
  using Convolving<T>::Convolving;

  PADDLE_DP_PORTABLE T term(int64_t at, int64_t i) const {
    const ConvolutionGeometry& geometry = this->geometry;
    const Pixel own = this->in.pixel(at);
    const Divisor& inputs = this->filter.channels;
    const int64_t channel = own.channel / inputs * this->group_outputs + i / this->area;
    const int64_t offset = (channel * inputs + own.channel % inputs) * this->area + i % this->area;
    const Tap tap = this->tap(offset);
    const int64_t y = own.y + geometry.padding[0] - tap.y * geometry.dilation[0];
    const int64_t x = own.x + geometry.padding[1] - tap.x * geometry.dilation[1];
    const Pixel result{own.image, y / this->strides[0], x / this->strides[1], channel};
    const bool reached = y >= 0 && y % this->strides[0] == 0 && result.y < this->out.height && x >= 0 &&
                         x % this->strides[1] == 0 && result.x < this->out.width;
    return reached ? this->weight[offset] * this->output[this->out.offset(result)] : 0;
  }
  PADDLE_DP_PORTABLE void finish(int64_t at, T sum) const { this->input.set(at, sum); }
};

template <class T>
struct ConvolveWeights : Convolving<T> {
  using Convolving<T>::Convolving;

  PADDLE_DP_PORTABLE T term(int64_t at, int64_t position) const {
    const Tap tap = this->tap(at);
    const int64_t offset = position * this->out.channels + tap.out;
    return this->output[offset] * this->input_under(tap, this->out.pixel(offset));
  }
  PADDLE_DP_PORTABLE void finish(int64_t at, T sum) const { this->weight.set(at, sum); }
};

template <template <class> class Pass>
void convolve(int64_t outputs, int64_t length, const ConvolutionGeometry& geometry, const Tensor& input,
              const Tensor& weight, const Tensor& output, const Stream& stream) {
  const FoldSize size{outputs, length, Adjacent::outputs};
  if (input.dtype() == float64) return fold_all(size, Pass<double>(geometry, input, weight, output), stream);
  fold_all(size, Pass<float>(geometry, input, weight, output), stream);
}

template <class T>
void finish_outputs(const Convolution& op, const Stream& stream) {
  for_each(op.output.numel(), Epilogue<T>{op.bias, op.output, op.output.size(1), op.relu}, stream);
}

}  // namespace

void run_directly(const Matmul& op, const Stream& stream) {
  floating_kernel<Matmul, multiply<float>, multiply<double>>(op, stream);
}

void run_directly(const Convolution& op, const Stream& stream) {
  convolve<ConvolveOutputs>(op.output.numel(), op.weight.numel() / op.weight.size(0), op.geometry, op.input, op.weight,
                            op.output, stream);
}

void run_directly(const ConvolutionInputGradient& op, const Stream& stream) {
  convolve<ConvolveInputs>(op.input_gradient.numel(), op.weight.numel() / op.input_gradient.size(1), op.geometry,
                           op.input_gradient, op.weight, op.output_gradient, stream);
}

void run_directly(const ConvolutionWeightGradient& op, const Stream& stream) {
  convolve<ConvolveWeights>(op.weight_gradient.numel(), op.output_gradient.numel() / op.output_gradient.size(1),
                            op.geometry, op.input, op.weight_gradient, op.output_gradient, stream);
}

void finish_convolution(const Convolution& op, const Stream& stream) {
  if (op.bias || op.relu) floating_kernel<Convolution, finish_outputs<float>, finish_outputs<double>>(op, stream);
}

}  // namespace paddle_dp::cuda
