#include "runtime/cuda/kernels/for_each.h"
#include "runtime/cuda/kernels/pixels.h"
#include "runtime/kernels/image.h"

namespace paddle_dp::cuda {
namespace {

using Windows = BasicPoolAxis<Divisor>;

Windows windows_of(const PoolAxis& axis) {
  return {axis.size, axis.stride, axis.padding, axis.input_length, axis.output_length};
}

// The tensors of a pooling, or their gradients.
template <class T>
struct Pooling {
  Windows rows, columns;
  ImageLayout in, out;
  Elements<T> input, output;
  int32_t* positions;

  template <class Primitive>
  Pooling(const Primitive& op, const Tensor& inputs, const Tensor& outputs)
      : rows(windows_of(op.rows)),
        columns(windows_of(op.columns)),
        in(inputs),
        out(outputs),
        input(inputs),
        output(outputs),
        positions(op.positions.template data<int32_t>()) {}
};

template <class T>
struct PoolWindows {
  Pooling<T> op;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const Pixel window = op.out.pixel(i);
    T result = 0;
    double sum = 0;  // A window may be a whole, large image.
    int64_t best = -1;
    for (int64_t y = op.rows.first(window.y); y < op.rows.last(window.y); ++y) {
      for (int64_t x = op.columns.first(window.x); x < op.columns.last(window.x); ++x) {
        const T value = op.input[op.in.offset({window.image, y, x, window.channel})];
        if (op.positions == nullptr) {
          sum += value;
        } else if (best < 0 || value > result || value != value) {
          result = value;
          best = y * op.in.width + x;
        }
      }
    }
    if (op.positions != nullptr) op.positions[i] = static_cast<int32_t>(best);
    const auto divisor = static_cast<double>(op.rows.divisor(window.y) * op.columns.divisor(window.x));
    op.output.set(i, op.positions != nullptr ? result : static_cast<T>(sum / divisor));
  }
};

// The windows that cover `position` run from this one for as long as they start at or before it.
PADDLE_DP_PORTABLE int64_t first_window_on(const Windows& axis, int64_t position) {
  if (axis.size == 0) return position * axis.output_length / axis.input_length;
  return position + axis.padding < axis.size ? 0 : (position + axis.padding - axis.size) / axis.stride + 1;
}

// A lane collects the gradient of one input, so that no two lanes add to the same place.
template <class T>
struct PoolInputs {
  Pooling<T> op;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const Pixel own = op.in.pixel(i);
    const int64_t left = first_window_on(op.columns, own.x);
    T sum = 0;
    for (int64_t y = first_window_on(op.rows, own.y); y < op.out.height && op.rows.first(y) <= own.y; ++y) {
      for (int64_t x = left; x < op.out.width && op.columns.first(x) <= own.x; ++x) {
        const int64_t window = op.out.offset({own.image, y, x, own.channel});
        if (op.positions == nullptr) {
          sum += op.output[window] / static_cast<T>(op.rows.divisor(y) * op.columns.divisor(x));
        } else if (op.positions[window] == own.y * op.in.width + own.x) {
          sum += op.output[window];
        }
      }
    }
    op.input.set(i, sum);
  }
};

template <class T>
void pool(const Pool& op, const Stream& stream) {
  for_each(op.output.numel(), PoolWindows<T>{{op, op.input, op.output}}, stream);
}

template <class T>
void pool_gradient(const PoolGradient& op, const Stream& stream) {
  for_each(op.input_gradient.numel(), PoolInputs<T>{{op, op.input_gradient, op.output_gradient}}, stream);
}

const KernelRegistration pool_kernels[] = {PADDLE_DP_GPU_KERNEL(Pool, pool),
                                           PADDLE_DP_GPU_KERNEL(PoolGradient, pool_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
