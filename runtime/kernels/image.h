#pragma once

#include <array>

#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

// Convolution and pooling. Images have the shape [batch, channels, height, width], are not empty, and lie in memory
// with the channels last. The tensors of one call have one floating type; 16-bit sums are kept in float32.
namespace paddle_dp {

/// Uninitialised images with the channels last.
inline Tensor empty_images(const Shape& shape, DType dtype, Device device) {
  return Tensor::empty({shape[0], shape[2], shape[3], shape[1]}, dtype, device).permute({0, 3, 1, 2});
}

/// `images` itself if its channels lie last, and otherwise a copy whose do.
inline Tensor channels_last(const Tensor& images) {
  return images.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2});
}

/// Each pair is for the height, then the width.
struct ConvolutionGeometry {
  std::array<int64_t, 2> stride{1, 1}, padding{0, 0}, dilation{1, 1};
  int64_t groups = 1;
};

/// The weight is a contiguous [out, in / groups, height, width], and the optional bias [out].
struct Convolution {
  static constexpr std::string_view name = "convolution";
  ConvolutionGeometry geometry;
  Tensor input, weight, bias, output;
  bool relu = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.weight), reads(self.bias), writes(self.output);
  }
  auto numbers() const { return std::tuple(geometry, relu); }
};

struct ConvolutionInputGradient {
  static constexpr std::string_view name = "convolution_input_gradient";
  ConvolutionGeometry geometry;
  Tensor output_gradient, weight, input_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.output_gradient), reads(self.weight), writes(self.input_gradient);
  }
  auto numbers() const { return std::tuple(geometry); }
};

struct ConvolutionWeightGradient {
  static constexpr std::string_view name = "convolution_weight_gradient";
  ConvolutionGeometry geometry;
  Tensor input, output_gradient, weight_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.output_gradient), writes(self.weight_gradient);
  }
  auto numbers() const { return std::tuple(geometry); }
};

/// The windows of a pooling along one axis.
template <class Length>
struct BasicPoolAxis {
  int64_t size = 0;  ///< 0 for adaptive pooling, whose windows share out the input evenly.
  Length stride = 1;
  int64_t padding = 0;
  Length input_length = 0, output_length = 0;

  /// Window `i` covers the input from `first(i)` up to `last(i)`; padding is left out.
  PADDLE_DP_PORTABLE int64_t first(int64_t i) const {
    return size == 0 ? i * input_length / output_length : math::max<int64_t>(i * stride - padding, 0);
  }
  PADDLE_DP_PORTABLE int64_t last(int64_t i) const {
    if (size == 0) return ((i + 1) * input_length + output_length - 1) / output_length;
    return math::min<int64_t>(i * stride - padding + size, input_length);
  }
  /// What an average divides by: padding counts.
  PADDLE_DP_PORTABLE int64_t divisor(int64_t i) const { return size == 0 ? last(i) - first(i) : size; }
};
/// A card's kernel keeps the lengths in a type that it can divide by faster.
using PoolAxis = BasicPoolAxis<int64_t>;

/// Takes the maximum if `positions` is defined, and otherwise the average. `positions` is int32, laid out as the
/// output, and gets row * width + column of each window's first maximum. A NaN wins.
struct Pool {
  static constexpr std::string_view name = "pool";
  PoolAxis rows, columns;
  Tensor input, output, positions;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), writes(self.output), writes(self.positions);
  }
  auto numbers() const { return std::tuple(rows, columns); }
};

struct PoolGradient {
  static constexpr std::string_view name = "pool_gradient";
  PoolAxis rows, columns;
  Tensor output_gradient, positions, input_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.output_gradient), reads(self.positions), writes(self.input_gradient);
  }
  auto numbers() const { return std::tuple(rows, columns); }
};

}  // namespace paddle_dp
