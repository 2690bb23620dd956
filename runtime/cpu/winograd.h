#pragma once

#include "runtime/kernels/image.h"

// The gradients of float32 convolutions with 3 x 3 filters by Winograd's F(2 x 2, 3 x 3) (Lavin and Gray, 2016), which
// multiplies 16 times for 36. oneDNN has none for images with the channels last. Forward keeps the direct sum: there
// the last bit decides what a ReLU or a maximum passes, and so whether a run follows PyTorch's.
namespace paddle_dp {

inline constexpr int64_t most_winograd_channels = 128;

/// Whether it applies, and is faster than the direct sum.
inline bool suits_winograd(const ConvolutionGeometry& geometry, const Shape& weight, const Shape& output) {
  const auto fits = [](int64_t channels) { return channels % 16 == 0 && channels <= most_winograd_channels; };
  constexpr std::array<int64_t, 2> ones{1, 1};
  constexpr int64_t fewest_pixels = 1024;  // Enough to pay for transforming the filters.
  return weight[2] == 3 && weight[3] == 3 && geometry.stride == ones && geometry.dilation == ones &&
         geometry.padding[0] <= 2 && geometry.padding[1] <= 2 && geometry.groups == 1 && fits(weight[0]) &&
         fits(weight[1]) && std::min(output[2], output[3]) >= 4 && output.with(1, 1).numel() >= fewest_pixels;
}

void run_by_winograd(const ConvolutionInputGradient& op);
void run_by_winograd(const ConvolutionWeightGradient& op);

}  // namespace paddle_dp
