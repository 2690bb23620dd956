#include <numeric>

#include "imperative/ops/support.h"

namespace paddle_dp {

Variable reshape(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return unchanged(x);
  return record("reshape", x.value().reshape(shape), {x},
                [from = x.shape()](Backward& back) { back.add(0, reshape(back.gradient(), from)); });
}

Variable flatten(const Variable& x, int first_axis) {
  const int first = axis_of("flatten", x.value(), first_axis);
  Shape shape(std::span(x.shape().begin(), first));
  shape.push_back(count_in_axes(x.shape(), first, x.rank()));
  return reshape(x, shape);
}

Variable unsqueeze(const Variable& x, int axis) {
  require(axis >= -x.rank() - 1 && axis <= x.rank() && x.rank() < Shape::max_rank,
          "unsqueeze: {} cannot gain the axis {}", x.value(), axis);
  Shape shape = x.shape();
  shape.insert(axis < 0 ? axis + x.rank() + 1 : axis, 1);
  return reshape(x, shape);
}

Variable squeeze(const Variable& x, int axis) {
  require(x.size(axis_of("squeeze", x.value(), axis)) == 1, "squeeze: axis {} of {} does not have size 1", axis,
          x.value());
  Shape shape = x.shape();
  shape.erase(shape.axis(axis));
  return reshape(x, shape);
}

Variable permute(const Variable& x, const Shape& order) {
  return record("permute", x.value().permute(order), {x},
                [order](Backward& back) { back.add(0, permute(back.gradient(), inverse_order(order))); });
}

Variable transpose(const Variable& x, int first_axis, int second_axis) {
  return record("transpose", x.value().transpose(first_axis, second_axis), {x},
                [=](Backward& back) { back.add(0, transpose(back.gradient(), first_axis, second_axis)); });
}

Variable broadcast_to(const Variable& x, const Shape& shape) {
  if (x.shape() == shape) return unchanged(x);
  return record("broadcast_to", x.value().broadcast_to(shape), {x},
                [](Backward& back) { back.add(0, back.gradient()); });
}

Variable slice(const Variable& x, int axis, int64_t start, int64_t length, int64_t step) {
  const Tensor view = x.value().slice(axis, start, length, step);
  return record("slice", view, {x}, [axis, start, step, whole = x.size(axis)](Backward& back) {
    if (back.is_recorded()) return back.add(0, among_zeros(back.gradient(), axis, start, whole, step));
    back.add_to_slice(0, axis, start, back.gradient().value(), step);
  });
}

Variable among_zeros(const Variable& x, int axis, int64_t start, int64_t length, int64_t step) {
  const Tensor whole = Tensor::zeros(x.shape().with(axis, length), x.dtype(), x.device());
  whole.slice(axis, start, x.size(axis), step).copy_from(x.value());
  return record("among_zeros", whole, {x}, [axis, start, step, count = x.size(axis)](Backward& back) {
    back.add(0, slice(back.gradient(), axis, start, count, step));
  });
}

Variable Variable::operator[](int64_t index) const {
  const Tensor view = value()[index];
  return record("operator[]", view, {*this}, [index, whole = size(0)](Backward& back) {
    const Variable gradient = unsqueeze(back.gradient(), 0);
    if (back.is_recorded()) return back.add(0, among_zeros(gradient, 0, index, whole));
    back.add_to_slice(0, 0, index, gradient.value());
  });
}

std::vector<Variable> split(const Variable& x, int axis, const std::vector<int64_t>& lengths) {
  const int64_t total = std::reduce(lengths.begin(), lengths.end());
  require(total == x.size(axis_of("split", x.value(), axis)) &&
              std::ranges::all_of(lengths, [](int64_t length) { return length >= 0; }),
          "split: the lengths {} do not make up axis {} of {}", fmt::join(lengths, ", "), axis, x.value());
  std::vector<Variable> parts;
  parts.reserve(lengths.size());
  int64_t start = 0;
  for (const int64_t length : lengths) parts.push_back(slice(x, axis, std::exchange(start, start + length), length));
  return parts;
}

Variable concat(const std::vector<Variable>& parts, int axis) {
  if (onnx::Mapping graph{"concat"}) {
    const Variable whole = concat(parts, axis);
    std::vector<onnx::Argument> alike;
    for (const Variable& part : parts) {
      if (part.size(axis) > 0 || whole.size(axis) == 0 || graph.depends_on_inputs(part.value()))
        alike.emplace_back(graph.cast(part, whole.dtype()));
    }
    return graph.gives(whole, graph.add("Concat", alike, {{"axis", whole.shape().axis(axis)}}));
  }
  require(!parts.empty(), "concat: there is nothing to join");
  const Variable& first = parts.front();
  axis = axis_of("concat", first.value(), axis);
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
  require(!parts.empty(), "stack: there is nothing to join");
  const Tensor& first = parts.front().value();
  require(axis >= -first.rank() - 1 && axis <= first.rank(), "stack: {} cannot gain the axis {}", first, axis);
  for (const Variable& part : parts)
    require(part.shape() == first.shape(), "stack: {} and {} differ in shape", first, part.value());
  std::vector<Variable> layers(parts.size());
  std::ranges::transform(parts, layers.begin(), [&](const Variable& part) { return unsqueeze(part, axis); });
  return concat(layers, axis);
}

}  // namespace paddle_dp
