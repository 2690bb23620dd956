// The convolutions of one, two and three axes, and their transposes, all by way of the planar one.
#include "imperative/ops/convolution.h"

#include "imperative/ops/columns.h"
#include "imperative/ops/planar_convolution.h"
#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// A convolution's options, with an entry for each axis after the channels.
struct Window {
  template <class Options>
  Window(std::string_view name, const Options& options)
      : op(name),
        stride(sizes_of(options.stride)),
        padding(sizes_of(options.padding)),
        dilation(sizes_of(options.dilation)),
        groups(options.groups) {
    const auto least = [](const Shape& sizes) { return std::ranges::min(sizes); };
    require(least(stride) > 0 && least(dilation) > 0 && least(padding) >= 0 && groups > 0,
            "{}: the stride {}, dilation {} and {} group(s) must be positive, and the padding {} not negative", op,
            stride, dilation, groups, padding);
  }

  // How far the weight reaches along that axis.
  int64_t reach(const Variable& weight, int axis) const { return dilation[axis] * (weight.size(axis + 2) - 1) + 1; }

  // Of the last two axes. A single axis is the width of an image with one row.
  ConvolutionGeometry planar() const {
    const auto last_two = [](const Shape& sizes, int64_t if_absent) {
      return std::array{sizes.rank() > 1 ? sizes[sizes.rank() - 2] : if_absent, sizes[sizes.rank() - 1]};
    };
    return {last_two(stride, 1), last_two(padding, 0), last_two(dilation, 1), groups};
  }

  // Returns the result's channels.
  int64_t check(const Variable& x, const Variable& weight, const Variable& bias, bool is_transposed) const {
    const bool has_axes = x.rank() == stride.rank() + 2 && weight.rank() == x.rank() && weight.value().numel() > 0;
    const std::array channels =
        has_axes ? std::array{weight.size(1) * groups, weight.size(0)} : std::array<int64_t, 2>{};
    const int64_t outputs = channels[is_transposed ? 0 : 1];
    require(has_axes && x.size(1) == channels[is_transposed ? 1 : 0] && weight.size(0) % groups == 0 &&
                (!bias || bias.shape() == Shape{outputs}),
            "{}: the input {} does not fit the weight {} and the bias {} in {} group(s)", op, x.shape(), weight.shape(),
            bias.shape(), groups);
    for (const Variable& other : {weight, bias}) {
      const bool is_cast = Autocast::current() && other.dtype() != float64 && x.dtype() != float64;
      require(
          !other || (is_floating(x.dtype()) && (is_cast ? is_floating(other.dtype()) : other.dtype() == x.dtype()) &&
                     other.device() == x.device()),
          "{}: the operands {} and {} must be floating, and alike in type and device", op, x.value(), other.value());
    }
    return outputs;
  }

  onnx::Attributes attributes(const Variable& weight) const {
    Shape on_both_sides = padding;
    for (const int64_t width : padding) on_both_sides.push_back(width);
    return {{"kernel_shape", Shape(std::span(weight.shape().begin() + 2, weight.shape().end()))},
            {"strides", stride},
            {"pads", on_both_sides},
            {"dilations", dilation},
            {"group", groups}};
  }

  std::string_view op;
  Shape stride, padding, dilation;
  int64_t groups;
};

// From [batch, depth, height, width, channels...] to an image for each sample and plane.
Variable planes_as_images(const Variable& planes) {
  const Shape& shape = planes.shape();
  return permute(reshape(planes, {shape[0] * shape[1], shape[2], shape[3], count_in_axes(shape, 4, shape.rank())}),
                 {0, 3, 1, 2});
}

// The planes that a window covers become channels of one image, so that a planar convolution does all the arithmetic.
Variable convolve_volumes(const Window& window, const Variable& x, const Variable& weight, const Variable& bias,
                          const Shape& output, bool relu) {
  const Shape grouped{x.size(0), x.size(2), x.size(3), x.size(4), window.groups, weight.size(1)};
  Variable planes = reshape(permute(x, channels_to_back(x)), grouped);
  if (window.padding[0] > 0) planes = among_zeros(planes, 1, window.padding[0], x.size(2) + 2 * window.padding[0]);
  std::vector<Variable> covered(weight.size(2));
  for (int64_t tap = 0; tap < weight.size(2); ++tap)
    covered[tap] = slice(planes, 1, tap * window.dilation[0], output[2], window.stride[0]);
  const Variable images = planes_as_images(concat(covered, -1));
  const Variable filters = reshape(transpose(weight, 1, 2),
                                   {weight.size(0), weight.size(2) * weight.size(1), weight.size(3), weight.size(4)});
  const ConvolutionShapes shapes{
      window.planar(), images.shape(), filters.shape(), {images.size(0), output[1], output[3], output[4]}};
  const Variable result = permute(convolve(shapes, images, filters, bias, relu), {0, 2, 3, 1});
  return permute(reshape(result, {output[0], output[2], output[3], output[4], output[1]}), {0, 4, 1, 2, 3});
}

// The adjoint of `convolve_volumes`: each plane gives a plane for each tap, and those are added up where they land.
Variable convolve_volumes_backwards(const Window& window, const Variable& y, const Variable& weight,
                                    const Shape& output) {
  const Variable images = planes_as_images(permute(y, channels_to_back(y)));
  const int64_t taps = weight.size(2);
  const Variable filters =
      reshape(transpose(weight, 1, 2), {weight.size(0), taps * weight.size(1), weight.size(3), weight.size(4)});
  const ConvolutionShapes shapes{
      window.planar(), {images.size(0), taps * output[1], output[3], output[4]}, filters.shape(), images.shape()};
  const Variable spread = reshape(permute(convolve_backwards(shapes, images, filters), {0, 2, 3, 1}),
                                  {y.size(0), y.size(2), output[3], output[4], window.groups, taps, weight.size(1)});
  const int64_t padded_depth = output[2] + 2 * window.padding[0];
  const Tensor sums = Tensor::zeros(spread.shape().with(1, padded_depth).with(5, 1), y.dtype(), y.device());
  const auto landing = [window, depth = y.size(2)](const Variable& padded, int64_t tap) {
    return slice(padded, 1, tap * window.dilation[0], depth, window.stride[0]);
  };
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Tensor planes = landing(sums, tap).value();
    launch(Map<fn::Add>{{}, {planes, spread.value().slice(5, tap, 1)}, planes});
  }
  const Variable padded = record("conv_transpose3d", sums, {spread}, [landing, taps](Backward& back) {
    std::vector<Variable> covered(taps);
    for (int64_t tap = 0; tap < taps; ++tap) covered[tap] = landing(back.gradient(), tap);
    back.add(0, concat(covered, 5));
  });
  const Variable planes = window.padding[0] > 0 ? slice(padded, 1, window.padding[0], output[2]) : padded;
  return permute(flatten(planes, 4), {0, 4, 1, 2, 3});
}

Shape with_one_row(Shape shape) { return shape.insert(2, 1), shape; }

// Between [batch, channels, length] and images of one row. Channels that lie last in memory are not copied.
Variable as_one_row(const Variable& x) { return permute(unsqueeze(transpose(x, 1, 2), 1), {0, 3, 1, 2}); }
Variable only_row(const Variable& images) { return transpose(squeeze(permute(images, {0, 2, 3, 1}), 1), 1, 2); }

Variable apply_window(const Window& window, const Variable& x, const Variable& weight, const Variable& bias,
                      Activation activation) {
  const int64_t channels = window.check(x, weight, bias, false);
  Shape output = x.shape().with(1, channels);
  for (int axis = 0; axis < window.stride.rank(); ++axis) {
    const int64_t slack = x.size(axis + 2) + 2 * window.padding[axis] - window.reach(weight, axis);
    require(x.size(axis + 2) > 0 && slack >= 0, "{}: the input {} is too small for the weight {}", window.op, x.shape(),
            weight.shape());
    output[axis + 2] = slack / window.stride[axis] + 1;
  }
  const bool relu = activation == Activation::relu;
  if (onnx::Mapping graph{window.op}) {
    const onnx::Value sums = graph.add("Conv", {x, weight, bias}, window.attributes(weight));
    return graph.gives(apply_window(window, x, weight, bias, activation), relu ? graph.add("Relu", {sums}) : sums);
  }
  if (x.rank() == 5) return convolve_volumes(window, autocast(x), weight, bias, output, relu);
  if (x.rank() == 4)
    return convolve({window.planar(), x.shape(), weight.shape(), output}, autocast(x), weight, bias, relu);
  const ConvolutionShapes shapes{window.planar(), with_one_row(x.shape()), with_one_row(weight.shape()),
                                 with_one_row(output)};
  return only_row(convolve(shapes, as_one_row(autocast(x)), unsqueeze(weight, 2), bias, relu));
}

Variable apply_window_backwards(const Window& window, const Variable& x, const Variable& weight, const Variable& bias,
                                const Shape& output_padding) {
  const int64_t channels = window.check(x, weight, bias, true);
  Shape output = x.shape().with(1, channels);
  for (int axis = 0; axis < window.stride.rank(); ++axis) {
    require(output_padding[axis] >= 0 && output_padding[axis] < window.stride[axis],
            "{}: the output padding {} must be less than the stride {}, and not negative", window.op, output_padding,
            window.stride);
    output[axis + 2] = (x.size(axis + 2) - 1) * window.stride[axis] + window.reach(weight, axis) +
                       output_padding[axis] - 2 * window.padding[axis];
    require(x.size(axis + 2) > 0 && output[axis + 2] > 0,
            "{}: the padding {} leaves nothing of the input {} with the weight {}", window.op, window.padding,
            x.shape(), weight.shape());
  }
  if (onnx::Mapping graph{window.op}) {
    onnx::Attributes attributes = window.attributes(weight);
    attributes["output_padding"] = output_padding;
    return graph.gives(apply_window_backwards(window, x, weight, bias, output_padding),
                       graph.add("ConvTranspose", {x, weight, bias}, attributes));
  }
  const Variable y = autocast(x);
  const auto without_bias = [&] {
    if (x.rank() == 5) return convolve_volumes_backwards(window, y, weight, output);
    if (x.rank() == 4) return convolve_backwards({window.planar(), output, weight.shape(), x.shape()}, y, weight);
    const ConvolutionShapes shapes{window.planar(), with_one_row(output), with_one_row(weight.shape()),
                                   with_one_row(x.shape())};
    return only_row(convolve_backwards(shapes, as_one_row(y), unsqueeze(weight, 2)));
  };
  return bias ? add_to_channels(without_bias(), bias) : without_bias();
}

}  // namespace

Variable conv1d(const Variable& x, const Variable& weight, const Variable& bias, const Conv1dOptions& options) {
  return apply_window({"conv1d", options}, x, weight, bias, options.activation);
}

Variable conv2d(const Variable& x, const Variable& weight, const Variable& bias, const Conv2dOptions& options) {
  return apply_window({"conv2d", options}, x, weight, bias, options.activation);
}

Variable conv3d(const Variable& x, const Variable& weight, const Variable& bias, const Conv3dOptions& options) {
  return apply_window({"conv3d", options}, x, weight, bias, options.activation);
}

Variable conv_transpose1d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions<int64_t>& options) {
  return apply_window_backwards({"conv_transpose1d", options}, x, weight, bias, sizes_of(options.output_padding));
}

Variable conv_transpose2d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions<Size2d>& options) {
  return apply_window_backwards({"conv_transpose2d", options}, x, weight, bias, sizes_of(options.output_padding));
}

Variable conv_transpose3d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions<Size3d>& options) {
  return apply_window_backwards({"conv_transpose3d", options}, x, weight, bias, sizes_of(options.output_padding));
}

}  // namespace paddle_dp
