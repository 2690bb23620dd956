#pragma once

#include <paddle_dp/variable.h>

#include "runtime/kernels/image.h"

namespace paddle_dp {

/// A convolution of images, with the shapes of its three tensors.
struct ConvolutionShapes {
  ConvolutionGeometry geometry;
  Shape input, weight, output;
};

/// These check no shapes. They autocast `weight` and `bias` themselves, so that their gradients keep their types.
Variable convolve(const ConvolutionShapes& shapes, const Variable& x, const Variable& weight, const Variable& bias = {},
                  bool relu = false);
/// From the output's shape to the input's. It is the gradient of the input, and the transposed convolution.
Variable convolve_backwards(const ConvolutionShapes& shapes, const Variable& y, const Variable& weight);

}  // namespace paddle_dp
