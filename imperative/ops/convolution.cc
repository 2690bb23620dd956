// A convolution is linear in its input and in its weight, so it and its two gradients are each other's derivatives.
#include "imperative/ops/support.h"
#include "runtime/kernels/image.h"

namespace paddle_dp {
namespace {

struct ConvolutionShapes {
  ConvolutionGeometry geometry;
  Shape input, weight, output;
};

Variable convolve(const ConvolutionShapes& shapes, const Variable& x, const Variable& weight, const Variable& bias = {},
                  bool relu = false);
Variable weight_gradient(const ConvolutionShapes& shapes, const Variable& x, const Variable& gradient,
                         Tensor room = {});

Variable input_gradient(const ConvolutionShapes& shapes, const Variable& gradient, const Variable& weight) {
  const Tensor result = empty_images(shapes.input, gradient.dtype(), gradient.device());
  if (result.numel() > 0) {
    launch(ConvolutionInputGradient{shapes.geometry, channels_last(gradient.value()), weight.value().contiguous(),
                                    result});
  }
  return record("conv2d", result, {gradient, weight}, [shapes, g = Saved(gradient), w = Saved(weight)](Backward& back) {
    if (back.needs(0)) back.add(0, convolve(shapes, back.gradient(), back.use(w)));
    if (back.needs(1)) back.add(1, weight_gradient(shapes, back.gradient(), back.use(g)));
  });
}

Variable weight_gradient(const ConvolutionShapes& shapes, const Variable& x, const Variable& gradient, Tensor room) {
  if (!room) room = Tensor::empty(shapes.weight, x.dtype(), x.device());
  if (x.size(0) == 0) {
    room.fill(0);
  } else {
    launch(ConvolutionWeightGradient{shapes.geometry, channels_last(x.value()), channels_last(gradient.value()), room});
  }
  return record("conv2d", room, {x, gradient}, [shapes, x = Saved(x), g = Saved(gradient)](Backward& back) {
    if (back.needs(0)) back.add(0, input_gradient(shapes, back.use(g), back.gradient()));
    if (back.needs(1)) back.add(1, convolve(shapes, back.use(x), back.gradient()));
  });
}

// A weight's gradient is a sum over the samples. In float16, whether it overflows would depend on how many samples were
// summed together, so it is computed in float32. bfloat16 has the range of float32.
void add_weight_gradient(Backward& back, const ConvolutionShapes& shapes, const Variable& x, const Variable& gradient) {
  if (back.is_recorded()) return back.add(1, weight_gradient(shapes, x, gradient));
  const Tensor room = back.room_for(1);
  const DType dtype = x.dtype() == float16 ? room.dtype() : x.dtype();
  back.add(1, weight_gradient(shapes, cast(x, dtype), cast(gradient, dtype), room.dtype() == dtype ? room : Tensor{}));
}

// It autocasts `weight` and `bias` itself, so that their gradients keep their types.
Variable convolve(const ConvolutionShapes& shapes, const Variable& x, const Variable& weight, const Variable& bias,
                  bool relu) {
  const Variable filters = autocast(weight);
  const Tensor offset = autocast(bias.detach()).value();
  require_alike("conv2d", {x, filters, offset});
  const Tensor result = empty_images(shapes.output, x.dtype(), x.device());
  if (result.numel() > 0) {
    launch(Convolution{shapes.geometry, channels_last(x.value()), filters.value().contiguous(),
                       offset ? offset.contiguous() : Tensor{}, result, relu});
  }
  return record("conv2d", result, {x, weight, bias},
                [shapes, x = Saved(x), w = Saved(filters), gate = relu ? Saved(result) : Saved()](Backward& back) {
                  const Variable gradient = before_relu(back, gate);
                  if (back.needs(2)) back.add(2, permute(gradient, {0, 2, 3, 1}));
                  if (back.needs(1)) add_weight_gradient(back, shapes, back.use(x), gradient);
                  if (back.needs(0)) back.add(0, input_gradient(shapes, gradient, back.use(w)));
                });
}

}  // namespace

Variable conv2d(const Variable& x, const Variable& weight, const Variable& bias, const Conv2dOptions& options) {
  const auto pair = [](Size2d size) { return std::array{size.height, size.width}; };
  const ConvolutionGeometry geometry{pair(options.stride), pair(options.padding), pair(options.dilation),
                                     options.groups};
  require(x.rank() == 4 && weight.rank() == 4 && weight.value().numel() > 0 && geometry.groups > 0 &&
              x.size(1) == weight.size(1) * geometry.groups && weight.size(0) % geometry.groups == 0 &&
              (!bias || bias.shape() == Shape{weight.size(0)}),
          "conv2d: the input {} does not fit the weight {} and the bias {} in {} group(s)", x.shape(), weight.shape(),
          bias.shape(), geometry.groups);
  Shape output = x.shape().with(1, weight.size(0));
  for (int axis = 0; axis < 2; ++axis) {
    require(geometry.stride[axis] > 0 && geometry.dilation[axis] > 0 && geometry.padding[axis] >= 0,
            "conv2d: the stride {} and dilation {} must be positive, and the padding {} not negative",
            geometry.stride[axis], geometry.dilation[axis], geometry.padding[axis]);
    const int64_t reach = geometry.dilation[axis] * (weight.size(axis + 2) - 1) + 1;
    const int64_t room = x.size(axis + 2) + 2 * geometry.padding[axis];
    require(x.size(axis + 2) > 0 && reach <= room, "conv2d: the input {} is too small for the weight {}", x.shape(),
            weight.shape());
    output[axis + 2] = (room - reach) / geometry.stride[axis] + 1;
  }
  return convolve({geometry, x.shape(), weight.shape(), output}, autocast(x), weight, bias,
                  options.activation == Activation::relu);
}

}  // namespace paddle_dp
