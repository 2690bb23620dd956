#pragma once

#include <paddle_dp/custom_op.h>
#include <paddle_dp/onnx_mapping.h>
#include <paddle_dp/ops.h>

#include "runtime/base/check.h"
#include "runtime/core/axis.h"
#include "runtime/core/format.h"
#include "runtime/kernels/map.h"

// What the ops share: the rules for shapes and types, and a way to apply a function to each element.
namespace paddle_dp {

/// Throws, naming `op`, if the shapes do not broadcast.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// The type that holds both.
DType promote(DType a, DType b);

/// The same for operands, of which a number widens only an integer type; see `ops/arithmetic.h`.
DType promote(const Operand& a, const Operand& b);

/// The variable itself, or the number as a constant of `dtype` without axes. Throws, naming `op`, if it does not fit.
Variable as_variable(std::string_view op, const Operand& operand, DType dtype, Device device);

/// That of the first operand that is no number.
Device device_of(const Operand& a, const Operand& b);

/// `dtype` if it is floating, and otherwise float32.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : float32; }

/// The type that sums of `dtype` are kept in: float32 or float64.
inline DType summing_type(DType dtype) { return dtype == float64 ? float64 : float32; }

/// The result type of an op whose range a 16-bit type may not hold: float32 under `Autocast`.
inline DType wide_under_autocast(DType dtype) { return Autocast::current() ? summing_type(dtype) : floating(dtype); }

/// Whether `x` is a parameter that `nn::store_in_16_bits` has narrowed. `autocast` widens it again.
bool is_stored_narrow(const Variable& x);

/// An operand of a product, in the type of the current `Autocast`. An undefined one stays so.
Variable autocast(const Variable& x);

/// Throws, naming `op`, unless the defined operands share one floating type and one device.
void require_alike(std::string_view op, std::initializer_list<Variable> operands);

/// Integer `indices` as contiguous int64 on `device`.
Tensor as_indices(std::string_view op, const Tensor& indices, Device device);

/// `x` as a matrix that keeps its last axis.
inline Variable as_rows(const Variable& x) { return reshape(x, {x.shape().with(-1, 1).numel(), x.size(-1)}); }

/// The product of the sizes of the axes from `first` up to `last`.
inline int64_t count_in_axes(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + last)).numel();
}

/// The axes of `x` from the outermost in memory to the innermost.
Shape memory_order(const Tensor& x);

/// The order that undoes a `permute` by `order`.
Shape inverse_order(const Shape& order);

/// The order that moves axis 1 of `x` to the end.
Shape channels_to_back(const Variable& x);

/// `x` as the entries of `axis` from `start` on, `step` apart, in zeros of `length`: the adjoint of `slice`.
Variable among_zeros(const Variable& x, int axis, int64_t start, int64_t length, int64_t step = 1);

/// What an op returns when it has nothing to do: `x`, as an ordinary result that `+=` does not write into.
Variable unchanged(const Variable& x);

/// `x` with a contiguous value.
Variable packed(const Variable& x);

/// `x` in its `summing_type`.
inline Variable widened(const Variable& x) { return cast(x, summing_type(x.dtype())); }

/// A `wide` result that was computed from `x`, in the type that a sum of `x` has.
inline Variable narrow_like(const Variable& wide, const Variable& x) {
  return is_half(x.dtype()) ? cast(wide, wide_under_autocast(x.dtype())) : wide;
}

/// A derivative for a fused op that has a plain twin: differentiates `twin`, which computes the op from its
/// `inputs` in plain ops, and adds the results. So a fused op has higher derivatives, at the twin's speed.
void add_gradients_of_twin(Backward& back, const std::vector<Variable>& inputs,
                           const std::function<Variable(const std::vector<Variable>&)>& twin);

/// `gradient` where `gate` is positive, and 0 elsewhere: the derivative of ReLU, given its result.
Variable where_positive(const Tensor& gate, const Variable& gradient);

/// The gradient before a fused ReLU, whose result is `gate`; an empty one stands for no ReLU.
inline Variable before_relu(const Backward& back, const Saved& gate) {
  const Tensor output = back.use(gate).value();
  return output ? where_positive(output, back.gradient()) : back.gradient();
}

/// A new tensor of `function` applied to the broadcast inputs. It is laid out as the first input of its shape.
template <class Function, class... Inputs>
Tensor map_to(DType dtype, const Function& function, const Tensor& first, const Inputs&... others) {
  require((static_cast<bool>(first) && ... && others), "{}: an operand is undefined", Function::name);
  (require(others.device() == first.device(), "{}: {} and {} are on different devices", Function::name, first, others),
   ...);
  Shape shape = first.shape();
  ((shape = broadcast_shapes(Function::name, shape, others.shape())), ...);
  Map<Function> op{function, {first.broadcast_to(shape), others.broadcast_to(shape)...}};
  const Tensor* model = &op.inputs[0];
  for (const Tensor* input : {&first, &others...}) {
    if (input->shape() != shape) continue;
    model = input;
    break;
  }
  op.output = Tensor::empty_like(*model, dtype);
  launch(op);
  return op.output;
}

/// A function of elements in ONNX: the type of one node, or else its formula.
class ElementMapping {
 public:
  /// What a formula is given. Its inputs and numbers have the type that the engine computes in.
  struct Terms {
    onnx::Value operator()(std::string_view type, const std::vector<onnx::Argument>& arguments) const {
      return graph.add(type, arguments);
    }
    Tensor number(double value) const { return Tensor::full({}, value, dtype); }

    onnx::Mapping& graph;
    DType dtype;
    std::vector<onnx::Argument> inputs;
  };
  using Formula = std::function<onnx::Value(const Terms&)>;

  ElementMapping(const char* type) : type_(type) {}
  template <std::invocable<const Terms&> Callable>
  ElementMapping(const Callable& formula) : formula_(onnx::is_exporting() ? Formula(formula) : nullptr) {}

  Tensor add_to(onnx::Mapping& graph, const Tensor& result, const std::vector<Tensor>& inputs) const;

 private:
  const char* type_ = nullptr;
  Formula formula_;
};

/// `map_to`, for a function that can be exported.
template <class Function, class... Inputs>
Tensor map_as(const ElementMapping& mapping, DType dtype, const Function& function, const Inputs&... inputs) {
  onnx::Mapping graph(Function::name);
  Tensor result = map_to(dtype, function, inputs...);
  return graph ? mapping.add_to(graph, result, {inputs...}) : result;
}

/// ONNX's engines lack most ops on uint8.
inline DType type_in_onnx(DType dtype) { return dtype == uint8 ? int32 : dtype; }

}  // namespace paddle_dp
