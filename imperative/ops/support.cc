#include "imperative/ops/support.h"

#include "imperative/autograd/node.h"
#include "runtime/core/half_copy.h"
#include "runtime/core/lazy_tensor.h"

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

DType promote(const Operand& a, const Operand& b) {
  if (!a.number() && !b.number()) return promote(a.variable().dtype(), b.variable().dtype());
  const auto is_real = [](const Operand& operand) { return operand.number() && !operand.number()->is_integer(); };
  const Variable& tensor = a.number() ? b.variable() : a.variable();
  const DType dtype = tensor && tensor.dtype() != uint8 ? tensor.dtype() : int64;
  return is_real(a) || is_real(b) ? floating(dtype) : dtype;
}

Variable as_variable(std::string_view op, const Operand& operand, DType dtype, Device device) {
  if (!operand.number()) return operand.variable();
  require(operand.number()->fits(dtype), "{}: {} cannot hold the number {}; cast the tensor first", op, dtype,
          *operand.number());
  return Tensor::full({}, *operand.number(), dtype, device);
}

Device device_of(const Operand& a, const Operand& b) { return (a.number() ? b : a).variable().device(); }

Shape memory_order(const Tensor& x) {
  std::array<int64_t, Shape::max_rank> storage{0, 1, 2, 3, 4, 5, 6, 7};
  const std::span order(storage.data(), x.rank());
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t axis) { return x.strides()[static_cast<int>(axis)]; });
  return Shape(order);
}

Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (int place = 0; place < order.rank(); ++place) inverse[order.axis(order[place])] = place;
  return inverse;
}

Shape channels_to_back(const Variable& x) {
  Shape order{0};
  for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  return order;
}

Variable packed(const Variable& x) {
  if (x.value().is_contiguous()) return x;
  return record("contiguous", x.value().contiguous(), {x}, [](Backward& back) { back.add(0, back.gradient()); });
}

bool is_stored_narrow(const Variable& x) {
  if (!x || !autograd::Access::stands_for_float32(x)) return false;
  require(!x.requires_grad(), "a weight that is stored in {} cannot be trained; first call to(float32)", x.dtype());
  return true;
}

Variable autocast(const Variable& x) {
  const std::optional<DType> half = Autocast::current();
  if (is_stored_narrow(x)) {
    const auto widen = [&] { return converted_on_use(x.value(), half.value_or(float32)); };
    onnx::Mapping graph("a narrow weight");
    return graph ? graph.derived(x.value(), widen) : widen();
  }
  if (!x || !half || !is_floating(x.dtype()) || x.dtype() == float64) return x;
  // Backward would keep the cast of every sharded weight, which together are a whole model.
  const TensorSource* source = source_of(x.value());
  const Tensor kept =
      source != nullptr && source->saves_memory() ? converted_on_use(x.value(), *half) : half_copy_of(x.value(), *half);
  return kept ? record("cast", kept, {x}, [](Backward& back) { back.add(0, back.gradient()); }) : cast(x, *half);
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

Tensor ElementMapping::add_to(onnx::Mapping& graph, const Tensor& result, const std::vector<Tensor>& inputs) const {
  Terms terms{graph, type_in_onnx(result.dtype())};
  for (const Tensor& input : inputs) terms.inputs.emplace_back(graph.cast(input, terms.dtype));
  const onnx::Value value = formula_ ? formula_(terms) : graph.add(type_, terms.inputs);
  return graph.gives(result, terms.dtype == result.dtype() ? value : graph.cast(value, result.dtype()));
}

Tensor as_indices(std::string_view op, const Tensor& indices, Device device) {
  require(indices && !is_floating(indices.dtype()), "{}: needs integer indices, not {}", op, indices);
  return indices.to(device).to(int64).contiguous();
}

}  // namespace paddle_dp
