#include "runtime/kernels/image.h"
#include "runtime/kernels/matmul.h"
#include "runtime/kernels/samples/collection.h"

namespace paddle_dp::samples {
namespace {

Tensor random_images(Collection& all, const Shape& shape, DType dtype) {
  return channels_last(all.random(shape, dtype));
}

void add_convolutions(Collection& all, DType dtype, const ConvolutionGeometry& geometry, const Shape& input,
                      const Shape& filter, bool with_epilogue) {
  constexpr double tolerance = 5e-4;  // Winograd's and Fourier's algorithms lose a few bits.
  Shape output = input.with(1, filter[0]);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach = geometry.dilation[axis] * (filter[axis + 2] - 1) + 1;
    output[axis + 2] = (input[axis + 2] + 2 * geometry.padding[axis] - reach) / geometry.stride[axis] + 1;
  }
  const Tensor x = random_images(all, input, dtype);
  const Tensor y = random_images(all, output, dtype);
  const Tensor weight = all.random(filter, dtype);
  all.add(Convolution{geometry, x, weight, with_epilogue ? all.random({filter[0]}, dtype) : Tensor(), y, with_epilogue},
          tolerance);
  all.add(ConvolutionInputGradient{geometry, y, weight, x}, tolerance);
  all.add(ConvolutionWeightGradient{geometry, x, y, weight}, tolerance);
}

void add_poolings(Collection& all, DType dtype, PoolAxis rows, PoolAxis columns) {
  const Shape output{2, 5, rows.output_length, columns.output_length};
  const Tensor x = random_images(all, {2, 5, rows.input_length, columns.input_length}, dtype);
  for (const Tensor& positions : {Tensor(), random_images(all, output, int32)}) {
    const Pool pool{rows, columns, x, random_images(all, output, dtype), positions};
    all.add(pool);
    const Tensor found = positions ? Tensor::empty_like(positions) : Tensor();
    launch(Pool{rows, columns, x, Tensor::empty_like(pool.output), found});
    all.add(PoolGradient{rows, columns, pool.output, found, x});
  }
}

}  // namespace

void add_matmul_samples(Collection& all) {
  for (const DType dtype : floating_types) {
    const auto matrices = [&](int64_t batch, int64_t rows, int64_t columns, bool transposed = false) {
      return transposed ? all.random({batch, columns, rows}, dtype).transpose(1, 2)
                        : all.random({batch, rows, columns}, dtype);
    };
    const auto add = [&](const Tensor& left, const Tensor& right, bool with_bias, bool relu) {
      const int64_t n = right.size(2);
      const Tensor bias = with_bias ? all.random({n}, dtype) : Tensor();
      all.add(Matmul{left, right, bias, matrices(left.size(0), left.size(1), n), relu});
    };
    for (int variant = 0; variant < 4; ++variant) {
      const bool first = variant % 2 == 1;
      const bool second = variant / 2 == 1;
      add(matrices(1, 32, 64, first), matrices(1, 64, 48, second), second, first);
      add(matrices(3, 7, 33, first), matrices(3, 33, 10, second), first, second);
      add(matrices(40, 1, 20, first), matrices(40, 20, 6, second), first, second);
    }
    if (is_half(dtype))
      all.add(WideMatmul{{matrices(1, 24, 70, true), matrices(1, 70, 40), {}, all.random({1, 24, 40}, float32)}});
    add(matrices(2, 9, 1), matrices(2, 1, 5), false, false);
    add(matrices(1, 1, 600), matrices(1, 600, 12, true), true, false);
    add(matrices(1, 100, 70, true), matrices(1, 70, 1), true, false);
    add(matrices(3, 5, 16), matrices(1, 16, 8).broadcast_to({3, 16, 8}), true, true);
    // Views that start off every boundary, with gaps between their rows. They share memory, which keeps them so.
    const Tensor both = matrices(2, 24, 40);
    add(both.slice(2, 0, 16), both.slice(1, 3, 16).slice(2, 17, 9), false, false);
  }
}

void add_image_samples(Collection& all) {
  for (const DType dtype : floating_types) {
    add_convolutions(all, dtype, {.padding = {1, 1}}, {3, 1, 8, 8}, {8, 1, 3, 3}, true);
    add_convolutions(all, dtype, {.padding = {1, 1}}, {2, 8, 6, 6}, {16, 8, 3, 3}, false);
    add_convolutions(all, dtype, {{2, 1}, {1, 2}, {1, 2}, 2}, {2, 6, 10, 7}, {4, 3, 3, 2}, true);
    add_convolutions(all, dtype, {.stride = {2, 2}}, {1, 3, 6, 5}, {5, 3, 1, 1}, false);
    add_poolings(all, dtype, {2, 2, 0, 8, 4}, {2, 2, 0, 7, 3});
    add_poolings(all, dtype, {3, 2, 1, 9, 5}, {2, 3, 0, 9, 3});
    add_poolings(all, dtype, {0, 1, 0, 10, 4}, {0, 1, 0, 3, 5});
  }
}

}  // namespace paddle_dp::samples
