#include "imperative/ops/support.h"

namespace paddle_dp {

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[axis + result.rank() - shorter.rank()];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1, "{}: the shapes {} and {} do not broadcast", op,
            a, b);
    if (size == 1) size = shorter[axis];
  }
  return result;
}

DType promote(DType a, DType b) {
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (a != b && is_half(a) && is_half(b)) return float32;
  return size_of(a) >= size_of(b) ? a : b;
}

Variable autocast(const Variable& x) {
  const std::optional<DType> half = Autocast::current();
  return x && half && is_floating(x.dtype()) && x.dtype() != float64 ? cast(x, *half) : x;
}

void require_alike(std::string_view op, std::initializer_list<Variable> operands) {
  const Tensor& first = operands.begin()->value();
  require(first && is_floating(first.dtype()), "{}: needs a floating operand, not {}", op, first);
  for (const Variable& other : operands) {
    require(!other || (other.dtype() == first.dtype() && other.device() == first.device()),
            "{}: the operands {} and {} differ in type or device", op, first, other.value());
  }
}

void add_gradients_of_twin(Backward& back, const std::vector<Variable>& inputs,
                           const std::function<Variable(const std::vector<Variable>&)>& twin) {
  // Each input gets an alias, so that one which is given twice, or is computed from another, is not counted twice.
  std::vector<Variable> aliases;
  std::vector<Variable> wanted;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    aliases.push_back(
        record("alias", inputs[i].value(), {inputs[i]}, [](Backward& own) { own.add(0, own.gradient()); }));
    if (back.needs(i)) wanted.push_back(aliases.back());
  }
  const std::vector<Variable> gradients = grad(twin(aliases), wanted, {.seed = back.gradient(), .create_graph = true});
  auto next = gradients.begin();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (back.needs(i)) back.add(i, *next++);
  }
}

Tensor as_indices(std::string_view op, const Tensor& indices, Device device) {
  require(indices && !is_floating(indices.dtype()), "{}: needs integer indices, not {}", op, indices);
  return indices.to(device).to(int64).contiguous();
}

}  // namespace paddle_dp
