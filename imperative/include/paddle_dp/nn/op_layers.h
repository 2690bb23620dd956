#pragma once

#include <paddle_dp/ops/activations.h>
#include <paddle_dp/ops/images.h>
#include <paddle_dp/ops/shapes.h>

/// @file
/// Ops without parameters, as layers for a `Sequential`.

namespace paddle_dp::nn {

template <Variable (*Op)(const Variable&)>
struct OpLayer {
  Variable operator()(const Variable& x) const { return Op(x); }
};
using Relu = OpLayer<relu>;
using Gelu = OpLayer<gelu>;
using GeluTanh = OpLayer<gelu_tanh>;
using Sigmoid = OpLayer<sigmoid>;
using Tanh = OpLayer<tanh>;
using Silu = OpLayer<silu>;
using Softplus = OpLayer<softplus>;

struct LeakyRelu {
  double slope = 0.01;
  Variable operator()(const Variable& x) const { return leaky_relu(x, slope); }
};
struct Softmax {
  int axis = -1;
  Variable operator()(const Variable& x) const { return softmax(x, axis); }
};
struct Flatten {
  int first_axis = 1;
  Variable operator()(const Variable& x) const { return flatten(x, first_axis); }
};
struct MaxPool2d {
  Size2d window;
  Pool2dOptions options{};
  Variable operator()(const Variable& x) const { return max_pool2d(x, window, options); }
};
struct AvgPool2d {
  Size2d window;
  Pool2dOptions options{};
  Variable operator()(const Variable& x) const { return avg_pool2d(x, window, options); }
};
struct AdaptiveMaxPool2d {
  Size2d output;
  Variable operator()(const Variable& x) const { return adaptive_max_pool2d(x, output); }
};
struct AdaptiveAvgPool2d {
  Size2d output;
  Variable operator()(const Variable& x) const { return adaptive_avg_pool2d(x, output); }
};

}  // namespace paddle_dp::nn
