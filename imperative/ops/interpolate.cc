#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

Variable nearest_along(const Variable& x, int axis, int64_t size) {
  // PyTorch rounds this ratio to float32, which decides the pixels at the boundaries. ONNX's Resize differs there.
  const Tensor ratio = Tensor::full({}, x.size(axis)) / Tensor::full({}, size);
  const Variable sources = cast(floor(arange(size).to(float32) * ratio), int64);
  return index_select(x, axis, minimum(sources, x.size(axis) - 1).value());
}

Variable linear_along(const Variable& x, int axis, int64_t size, bool align_corners) {
  const int64_t length = x.size(axis);
  const double ratio = align_corners
                           ? static_cast<double>(length - 1) / static_cast<double>(std::max<int64_t>(size - 1, 1))
                           : static_cast<double>(length) / static_cast<double>(size);
  const double margin = align_corners ? 0 : 0.5;
  std::vector<int64_t> lower(size);
  std::vector<int64_t> upper(size);
  std::vector<double> shares(size);
  for (int64_t i = 0; i < size; ++i) {
    const double source = std::max((static_cast<double>(i) + margin) * ratio - margin, 0.0);
    lower[i] = std::min(static_cast<int64_t>(source), length - 1);
    upper[i] = std::min(lower[i] + 1, length - 1);
    shares[i] = source - static_cast<double>(lower[i]);
  }
  Shape along_axis{size};
  while (along_axis.rank() < x.rank() - axis) along_axis.push_back(1);
  const Tensor share = Tensor::from(shares, along_axis).to(x.dtype()).to(x.device());
  return index_select(x, axis, Tensor::from(lower)) * (1 - share) + index_select(x, axis, Tensor::from(upper)) * share;
}

}  // namespace

Variable interpolate(const Variable& x, const Shape& sizes, const InterpolateOptions& options) {
  require(x.rank() == sizes.rank() + 2 && count_in_axes(x.shape(), 2, x.rank()) > 0 &&
              std::ranges::all_of(sizes, [](int64_t size) { return size > 0; }),
          "interpolate: {} cannot be resized to {}; it needs a positive size for each axis after the channels",
          x.value(), sizes);
  const bool is_linear = options.mode == Interpolation::bilinear;
  require(is_linear || !options.align_corners, "interpolate: align_corners is for the bilinear mode, for {}",
          x.value());
  if (onnx::Mapping graph{"interpolate"}; graph && is_linear) {
    const Variable resized = interpolate(x, sizes, options);
    const onnx::Attributes attributes{
        {"mode", "linear"}, {"coordinate_transformation_mode", options.align_corners ? "align_corners" : "half_pixel"}};
    return graph.gives(resized,
                       graph.add("Resize", {graph.cast(x, resized.dtype()), {}, {}, resized.shape()}, attributes));
  }
  Variable result = is_linear ? widened(x) : unchanged(x);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const int64_t size = sizes[axis - 2];
    if (size != x.size(axis) || onnx::is_exporting())
      result = is_linear ? linear_along(result, axis, size, options.align_corners) : nearest_along(result, axis, size);
  }
  return is_half(x.dtype()) ? cast(result, x.dtype()) : result;
}

}  // namespace paddle_dp
