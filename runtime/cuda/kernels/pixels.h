#pragma once

#include <paddle_dp/tensor.h>

#include "runtime/cuda/kernels/divisor.h"

namespace paddle_dp::cuda {

struct Pixel {
  int64_t image, y, x, channel;
};

/// Numbers the elements of images that lie in memory with the channels last.
struct ImageLayout {
  explicit ImageLayout(const Tensor& images)
      : channels(images.size(1)), height(images.size(2)), width(images.size(3)) {}

  PADDLE_DP_PORTABLE Pixel pixel(int64_t offset) const {
    const int64_t position = offset / channels;
    const int64_t line = position / width;
    return {line / height, line % height, position % width, offset % channels};
  }
  PADDLE_DP_PORTABLE int64_t offset(Pixel at) const {
    return ((at.image * height + at.y) * width + at.x) * channels + at.channel;
  }

  Divisor channels, height, width;
};

}  // namespace paddle_dp::cuda
