// A convolution is linear in its input and in its weight, so it and its two gradients are each other's derivatives.
#include "imperative/ops/planar_convolution.h"

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

Variable weight_gradient(const ConvolutionShapes& shapes, const Variable& x, const Variable& gradient,
                         Tensor room = {}) {
  if (!room) room = Tensor::empty(shapes.weight, x.dtype(), x.device());
  if (x.size(0) == 0) {
    room.fill(0);
  } else {
    launch(ConvolutionWeightGradient{shapes.geometry, channels_last(x.value()), channels_last(gradient.value()), room});
  }
  return record("conv2d", room, {x, gradient}, [shapes, x = Saved(x), g = Saved(gradient)](Backward& back) {
    if (back.needs(0)) back.add(0, convolve_backwards(shapes, back.use(g), back.gradient()));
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

}  // namespace

Variable convolve(const ConvolutionShapes& shapes, const Variable& x, const Variable& weight, const Variable& bias,
                  bool relu) {
  const Variable filters = autocast(weight);
  const Tensor offset = autocast(bias.detach()).value();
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
                  if (back.needs(0)) back.add(0, convolve_backwards(shapes, gradient, back.use(w)));
                });
}

Variable convolve_backwards(const ConvolutionShapes& shapes, const Variable& y, const Variable& weight) {
  const Variable filters = autocast(weight);
  const Tensor result = empty_images(shapes.input, y.dtype(), y.device());
  if (result.numel() > 0)
    launch(ConvolutionInputGradient{shapes.geometry, channels_last(y.value()), filters.value().contiguous(), result});
  return record("conv_transpose2d", result, {y, weight}, [shapes, y = Saved(y), w = Saved(filters)](Backward& back) {
    if (back.needs(0)) back.add(0, convolve(shapes, back.gradient(), back.use(w)));
    if (back.needs(1)) add_weight_gradient(back, shapes, back.gradient(), back.use(y));
  });
}

}  // namespace paddle_dp
