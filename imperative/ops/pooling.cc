#include "imperative/ops/support.h"
#include "runtime/kernels/image.h"

namespace paddle_dp {
namespace {

enum class Pooling { maximum, average };

// One pooling once it has run: a linear map, in which `positions`, if defined, says what each maximum took.
struct PoolMap {
  PoolAxis rows, columns;
  Shape input_shape;
  Tensor positions;
};

Variable pool(Pooling pooling, const Variable& x, const PoolAxis& rows, const PoolAxis& columns);

Variable unpool(const PoolMap& map, const Variable& gradient) {
  const Tensor result = empty_images(map.input_shape, gradient.dtype(), gradient.device());
  if (result.numel() > 0) {
    launch(PoolGradient{map.rows, map.columns, channels_last(gradient.value()), map.positions, result});
  }
  return record("pool_gradient", result, {gradient}, [map](Backward& back) {
    if (!map.positions) return back.add(0, pool(Pooling::average, back.gradient(), map.rows, map.columns));
    back.add(0,
             reshape(gather(flatten(back.gradient(), 2), 2, flatten(map.positions, 2).value()), map.positions.shape()));
  });
}

Variable pool(Pooling pooling, const Variable& x, const PoolAxis& rows, const PoolAxis& columns) {
  const Shape shape{x.size(0), x.size(1), rows.output_length, columns.output_length};
  const Tensor result = empty_images(shape, x.dtype(), x.device());
  const Tensor positions = pooling == Pooling::maximum ? empty_images(shape, int32, x.device()) : Tensor{};
  if (result.numel() > 0) launch(Pool{rows, columns, channels_last(x.value()), result, positions});
  return record("pool", result, {x}, [map = PoolMap{rows, columns, x.shape(), positions}](Backward& back) {
    back.add(0, unpool(map, back.gradient()));
  });
}

void require_images(std::string_view op, const Variable& x) {
  require_alike(op, {x});
  require(x.rank() == 4 && x.size(2) > 0 && x.size(3) > 0 && x.size(2) * x.size(3) <= INT32_MAX,
          "{}: needs images of the shape [batch, channels, height, width], not {}", op, x.shape());
}

Variable pool_windows(std::string_view op, Pooling pooling, const Variable& x, Size2d window,
                      const Pool2dOptions& options) {
  require_images(op, x);
  const auto along = [&](int axis, int64_t size, int64_t stride, int64_t padding) {
    require(size > 0 && stride > 0 && padding >= 0 && 2 * padding <= size && size <= x.size(axis) + 2 * padding,
            "{}: a window of {} with stride {} and padding {} does not fit the input {}", op, size, stride, padding,
            x.shape());
    return PoolAxis{size, stride, padding, x.size(axis), (x.size(axis) + 2 * padding - size) / stride + 1};
  };
  const Size2d stride = options.stride.value_or(window);
  if (onnx::Mapping graph{op}) {
    const Size2d& padding = options.padding;
    onnx::Attributes attributes{{"kernel_shape", Shape{window.height, window.width}},
                                {"strides", Shape{stride.height, stride.width}},
                                {"pads", Shape{padding.height, padding.width, padding.height, padding.width}}};
    if (pooling == Pooling::average) attributes["count_include_pad"] = 1;
    return graph.gives(pool_windows(op, pooling, x, window, options),
                       graph.add(pooling == Pooling::average ? "AveragePool" : "MaxPool", {x}, attributes));
  }
  return pool(pooling, x, along(2, window.height, stride.height, options.padding.height),
              along(3, window.width, stride.width, options.padding.width));
}

// ONNX has no windows that follow the input's size. This pools the last axis, and swaps it with the one before.
Variable pool_last_axis_in_plain_ops(Pooling pooling, const Variable& x, int64_t size) {
  const int64_t length = x.size(-1);
  const Tensor entries = arange(length, x.device()).reshape({length, 1}) * size;
  const Tensor windows = arange(size, x.device()) * length;
  const Tensor is_inside = greater(entries + size, windows) * less(entries, windows + length);
  const Variable terms = where(is_inside, unsqueeze(x, -1), pooling == Pooling::maximum ? -INFINITY : 0);
  return transpose(pooling == Pooling::maximum ? max(terms, -2) : sum(terms, -2) / sum(is_inside, 0), -1, -2);
}

Variable pool_to_size(std::string_view op, Pooling pooling, const Variable& x, Size2d output) {
  require_images(op, x);
  require(output.height > 0 && output.width > 0, "{}: the output cannot be {} by {}", op, output.height, output.width);
  if (onnx::is_exporting() && output.height * output.width > 1)
    return pool_last_axis_in_plain_ops(pooling, pool_last_axis_in_plain_ops(pooling, x, output.width), output.height);
  if (onnx::Mapping graph{op})
    return graph.gives(pool_to_size(op, pooling, x, output),
                       graph.add(pooling == Pooling::average ? "GlobalAveragePool" : "GlobalMaxPool", {x}));
  return pool(pooling, x, {.input_length = x.size(2), .output_length = output.height},
              {.input_length = x.size(3), .output_length = output.width});
}

}  // namespace

Variable max_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options) {
  return pool_windows("max_pool2d", Pooling::maximum, x, window, options);
}

Variable avg_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options) {
  return pool_windows("avg_pool2d", Pooling::average, x, window, options);
}

Variable adaptive_max_pool2d(const Variable& x, Size2d output) {
  return pool_to_size("adaptive_max_pool2d", Pooling::maximum, x, output);
}

Variable adaptive_avg_pool2d(const Variable& x, Size2d output) {
  return pool_to_size("adaptive_avg_pool2d", Pooling::average, x, output);
}

}  // namespace paddle_dp
