#pragma once

#include <paddle_dp/ops/convolution.h>

namespace paddle_dp {

inline Shape sizes_of(int64_t size) { return {size}; }
inline Shape sizes_of(Size2d size) { return {size.height, size.width}; }
inline Shape sizes_of(Size3d size) { return {size.depth, size.height, size.width}; }

/// @name The op that goes with the type of the options
/// @{
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b, const Conv1dOptions& options) {
  return conv1d(x, w, b, options);
}
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b, const Conv2dOptions& options) {
  return conv2d(x, w, b, options);
}
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b, const Conv3dOptions& options) {
  return conv3d(x, w, b, options);
}
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b,
                            const ConvTransposeOptions<int64_t>& options) {
  return conv_transpose1d(x, w, b, options);
}
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b,
                            const ConvTransposeOptions<Size2d>& options) {
  return conv_transpose2d(x, w, b, options);
}
inline Variable convolution(const Variable& x, const Variable& w, const Variable& b,
                            const ConvTransposeOptions<Size3d>& options) {
  return conv_transpose3d(x, w, b, options);
}
/// @}

}  // namespace paddle_dp
