#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// `x` between zeros, as the entries of `axis` from `start` on in a result of `length`.
Variable pad_with_zeros(const Variable& x, int axis, int64_t start, int64_t length) {
  const auto zeros = [&](int64_t count) { return Tensor::zeros(x.shape().with(axis, count), x.dtype(), x.device()); };
  return concat({zeros(start), x, zeros(length - start - x.size(axis))}, axis);
}

}  // namespace

Variable reshape(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return record("reshape", x.value().reshape(shape), {x},
                [from = x.shape()](Backward& back) { back.add(0, reshape(back.gradient(), from)); });
}

Variable flatten(const Variable& x, int first_axis) {
  const int first = x.shape().axis(first_axis);
  Shape shape(std::span(x.shape().begin(), first));
  shape.push_back(Shape(std::span(x.shape().begin() + first, x.shape().end())).numel());
  return reshape(x, shape);
}

Variable unsqueeze(const Variable& x, int axis) {
  require(axis >= -x.rank() - 1 && axis <= x.rank(), "unsqueeze: {} cannot gain the axis {}", x.value(), axis);
  Shape shape = x.shape();
  shape.insert(axis < 0 ? axis + x.rank() + 1 : axis, 1);
  return reshape(x, shape);
}

Variable squeeze(const Variable& x, int axis) {
  require(x.size(axis) == 1, "squeeze: axis {} of {} does not have size 1", axis, x.value());
  Shape shape = x.shape();
  shape.erase(shape.axis(axis));
  return reshape(x, shape);
}

Variable permute(const Variable& x, const Shape& order) {
  return record("permute", x.value().permute(order), {x}, [order](Backward& back) {
    Shape inverse = order;
    for (int place = 0; place < order.rank(); ++place) inverse[order.axis(order[place])] = place;
    back.add(0, permute(back.gradient(), inverse));
  });
}

Variable transpose(const Variable& x, int first_axis, int second_axis) {
  return record("transpose", x.value().transpose(first_axis, second_axis), {x},
                [=](Backward& back) { back.add(0, transpose(back.gradient(), first_axis, second_axis)); });
}

Variable broadcast_to(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return record("broadcast_to", x.value().broadcast_to(shape), {x},
                [](Backward& back) { back.add(0, back.gradient()); });
}

Variable slice(const Variable& x, int axis, int64_t start, int64_t length) {
  const Tensor view = x.value().slice(axis, start, length);
  return record("slice", view, {x}, [axis, start, whole = x.size(axis)](Backward& back) {
    if (back.is_recorded()) return back.add(0, pad_with_zeros(back.gradient(), axis, start, whole));
    back.add_to_slice(0, axis, start, back.gradient().value());
  });
}

std::vector<Variable> split(const Variable& x, int axis, const std::vector<int64_t>& lengths) {
  std::vector<Variable> parts;
  parts.reserve(lengths.size());
  int64_t start = 0;
  for (const int64_t length : lengths) parts.push_back(slice(x, axis, std::exchange(start, start + length), length));
  require(start == x.size(axis), "split: the lengths add up to {}, not to axis {} of {}", start, axis, x.value());
  return parts;
}

Variable concat(const std::vector<Variable>& parts, int axis) {
  require(!parts.empty(), "concat: there is nothing to join");
  const Variable& first = parts.front();
  std::vector<int64_t> starts{0};
  DType dtype = first.dtype();
  for (const Variable& part : parts) {
    require(part.rank() == first.rank() && part.shape().with(axis, 0) == first.shape().with(axis, 0) &&
                part.device() == first.device(),
            "concat: {} and {} differ in more than axis {}", first.value(), part.value(), axis);
    starts.push_back(starts.back() + part.size(axis));
    dtype = promote(dtype, part.dtype());
  }
  const Tensor whole = Tensor::empty(first.shape().with(axis, starts.back()), dtype, first.device());
  for (size_t i = 0; i < parts.size(); ++i)
    whole.slice(axis, starts[i], parts[i].size(axis)).copy_from(parts[i].value());
  return record("concat", whole, parts, [axis, starts](Backward& back) {
    for (int i = 0; i + 1 < std::ssize(starts); ++i) {
      back.add(i, slice(back.gradient(), axis, starts[i], starts[i + 1] - starts[i]));
    }
  });
}

Variable stack(const std::vector<Variable>& parts, int axis) {
  std::vector<Variable> layers(parts.size());
  std::ranges::transform(parts, layers.begin(), [&](const Variable& part) { return unsqueeze(part, axis); });
  return concat(layers, axis);
}

}  // namespace paddle_dp
