#pragma once

#include <optional>

#include <paddle_dp/ops/convolution.h>

/// @file
/// Pooling and resizing of [batch, channels, height, width].

namespace paddle_dp {

struct Pool2dOptions {
  std::optional<Size2d> stride;  ///< The window by default.
  Size2d padding = 0;            ///< At most half the window. It counts in an average.
};
Variable max_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options = {});
Variable avg_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options = {});
Variable adaptive_max_pool2d(const Variable& x, Size2d output);
Variable adaptive_avg_pool2d(const Variable& x, Size2d output);

/// `bilinear` is linear along each axis that is resized, however many there are.
enum class Interpolation { nearest, bilinear };
struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;
  /// For `bilinear`: whether the centres of the corner pixels stay in place, or else their outer corners.
  bool align_corners = false;
};
/// Resizes the axes after the channels, of which there may be any number, to `sizes`. It does not antialias.
Variable interpolate(const Variable& x, const Shape& sizes, const InterpolateOptions& options = {});

}  // namespace paddle_dp
