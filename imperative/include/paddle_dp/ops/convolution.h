#pragma once

#include <paddle_dp/ops/activations.h>

/// @file
/// Convolutions of [batch, channels, ...] with one, two or three further axes. Each `bias` is optional.

namespace paddle_dp {

/// For the height, then the width. One number stands for both.
struct Size2d {
  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  int64_t height, width;
};

struct Size3d {
  Size3d(int64_t all) : depth(all), height(all), width(all) {}
  Size3d(int64_t planes, int64_t rows, int64_t columns) : depth(planes), height(rows), width(columns) {}
  int64_t depth, height, width;
};

template <class Size>
struct ConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  Activation activation = Activation::none;
};
using Conv1dOptions = ConvOptions<int64_t>;
using Conv2dOptions = ConvOptions<Size2d>;
using Conv3dOptions = ConvOptions<Size3d>;

/// @name `weight` is [out, in / groups, the window's sizes], and `bias` [out]
/// @{
Variable conv1d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const Conv1dOptions& options = {});
Variable conv2d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const Conv2dOptions& options = {});
Variable conv3d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const Conv3dOptions& options = {});
/// @}

template <class Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;
  /// Lengthens the result at its far end. It is less than the stride.
  Size output_padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
};

/// @name `weight` is [in, out / groups, the window's sizes], and `bias` [out]
/// @{
Variable conv_transpose1d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions<int64_t>& options = {});
Variable conv_transpose2d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions<Size2d>& options = {});
Variable conv_transpose3d(const Variable& x, const Variable& weight, const Variable& bias = {},
                          const ConvTransposeOptions<Size3d>& options = {});
/// @}

}  // namespace paddle_dp
