// Under `Autocast`, a product is recorded with its weights as they were before the cast, so that their gradients are
// produced in float32. Those are sums over the samples. In float16, whether one overflows would depend on how many
// samples were summed together.
#include "imperative/ops/products.h"

#include <paddle_dp/fused.h>

#include "imperative/ops/support.h"
#include "runtime/kernels/activation_gradient.h"
#include "runtime/kernels/matmul.h"

namespace paddle_dp {
namespace {

// `x`, of at least two axes, as [batch, rows, columns] for a BLAS. It is copied only if a BLAS cannot walk it.
Tensor as_matrices(const Tensor& x, const Shape& batch_shape) {
  Shape shape = batch_shape;
  shape.push_back(x.size(-2));
  shape.push_back(x.size(-1));
  const Shape flat{batch_shape.numel(), x.size(-2), x.size(-1)};
  Tensor matrices = x.broadcast_to(batch_shape.rank() <= 1 ? flat : shape);
  if (matrices.shape() != flat) {
    const Tensor flipped = matrices.transpose(-1, -2);
    matrices =
        flipped.is_contiguous() ? flipped.reshape({flat[0], flat[2], flat[1]}).transpose(1, 2) : matrices.reshape(flat);
  }
  return is_matmul_operand(matrices) ? matrices : matrices.clone();
}

Shape batch_shape_of(const Tensor& x) { return Shape(std::span(x.shape().begin(), x.rank() - 2)); }

Variable multiply_matrices(const Variable& a, const Variable& b);

// The gradient of `operand`, which is `left` x `right`, in the type `dtype`. A transposed operand gets a transposed
// gradient, so that undoing the transpose leaves it contiguous.
Variable gradient_for(const Variable& operand, DType dtype, const Variable& left, const Variable& right) {
  const auto product = [&](const Variable& a, const Variable& b) -> Variable {
    return NoGrad::is_active() ? multiply(a.value(), b.value(), dtype) : multiply_matrices(a, b);
  };
  if (operand.value().strides()[operand.rank() - 1] == 1) return product(left, right);
  return transpose(product(transpose(right, -1, -2), transpose(left, -1, -2)), -1, -2);
}

// `a` and `b` are the operands as given, and `left` and `right` the same after autocasting.
Variable record_product(const Variable& a, const Variable& b, const Variable& left, const Variable& right) {
  const std::array types{promote(a.dtype(), left.dtype()), promote(b.dtype(), right.dtype())};
  return record("matmul", multiply(left.value(), right.value(), left.dtype()), {a, b},
                [saved_left = Saved(left), saved_right = Saved(right), types](Backward& back) {
                  const Variable first = back.use(saved_left);
                  const Variable second = back.use(saved_right);
                  if (back.needs(0))
                    back.add(0, gradient_for(first, types[0], back.gradient(), transpose(second, -1, -2)));
                  if (back.needs(1))
                    back.add(1, gradient_for(second, types[1], transpose(first, -1, -2), back.gradient()));
                });
}

Variable multiply_matrices(const Variable& a, const Variable& b) { return record_product(a, b, a, b); }

// Adds the gradients of the input and the weight, given the `rows` of the product's.
void linear_derivative(Backward& back, const Variable& x, const Variable& weight, const Variable& rows) {
  if (back.needs(0)) back.add(0, reshape(multiply_matrices(rows, weight), x.shape()));
  if (back.needs(1) && back.is_recorded()) back.add(1, multiply_matrices(transpose(rows, 0, 1), as_rows(x)));
  if (back.needs(1) && !back.is_recorded()) {
    Tensor room = back.room_for(1);
    if (room.dtype() != float32) room = room.to(x.dtype());  // A 16-bit weight may have been cast to the other kind.
    multiply_into(room, rows.value().transpose(0, 1), as_rows(x).value());
    back.add(1, room);
  }
}

using ActivationFunction = Variable (*)(const Variable&);

std::optional<FusedActivation> fused_form_of(ActivationFunction activation) {
  if (activation == ActivationFunction{relu}) return FusedActivation::relu;
  if (activation == ActivationFunction{gelu}) return FusedActivation::gelu;
  if (activation == ActivationFunction{gelu_tanh}) return FusedActivation::gelu_tanh;
  if (activation == ActivationFunction{silu}) return FusedActivation::silu;
  return std::nullopt;
}

// Whether `ActivationGradient` pays. The CPU's would first widen whole 16-bit tensors, which a `Map` does not.
bool suits_fused_gradient(const Tensor& x) { return x.numel() > 0 && !(x.device().is_cpu() && is_half(x.dtype())); }

// For an unrecorded pass of activation(linear(x, weight, bias)): adds the gradient of the bias, and returns that of the
// activation's `input`.
Tensor before_activation(Backward& back, FusedActivation activation, const Tensor& input) {
  const Tensor rows = as_rows(input).value();
  const ActivationGradient op{activation, rows, as_rows(back.gradient().value().contiguous()).value(),
                              Tensor::empty_like(rows),
                              Tensor::empty({rows.size(1)}, summing_type(rows.dtype()), rows.device())};
  launch(op);
  back.add(2, op.bias_gradient);
  return op.input_gradient;
}

// A linear layer's operands after autocasting, and its result.
struct LinearPass {
  LinearPass(const Variable& x, const Variable& weight, const Variable& bias, bool rectifies) {
    require(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1) &&
                (!bias || bias.shape() == Shape{weight.size(0)}),
            "linear: the input {} does not fit the weight {} and the bias {}", x.shape(), weight.shape(), bias.shape());
    input = autocast(x), matrix = autocast(weight), offset = autocast(bias);
    require_alike("linear", {input, matrix, offset});
    result = Tensor::empty(x.shape().with(-1, weight.size(0)), input.dtype(), x.device());
    multiply_into(as_rows(result).value(), as_rows(input.detach()).value(), matrix.value().transpose(0, 1),
                  offset.value(), rectifies);
  }

  Variable input, matrix, offset;
  Tensor result;
};

Variable record_linear(const LinearPass& pass, const Variable& weight, const Variable& bias, bool rectifies) {
  const auto derivative = [x = Saved(pass.input), matrix = Saved(pass.matrix),
                           gate = rectifies ? Saved(pass.result) : Saved()](Backward& back) {
    const Tensor output = back.use(gate).value();
    const bool fuses = output && back.needs(2) && !back.is_recorded() && suits_fused_gradient(output);
    const Variable rows =
        fuses ? before_activation(back, FusedActivation::relu, output) : as_rows(before_relu(back, gate));
    linear_derivative(back, back.use(x), back.use(matrix), rows);
    if (!fuses) back.add(2, rows);
  };
  return record("linear", pass.result, {pass.input, weight, bias}, derivative);
}

}  // namespace

onnx::Value add_linear(onnx::Mapping& graph, const Variable& x, const Variable& weight, const Variable& bias,
                       bool relu) {
  onnx::Value value;
  if (x.rank() == 2) {
    value = graph.add("Gemm", {x, weight, bias}, {{"transB", 1}});
  } else {
    value = graph.add("MatMul", {x, graph.add("Transpose", {weight}, {{"perm", Shape{1, 0}}})});
    if (bias) value = graph.add("Add", {value, bias});
  }
  return relu ? graph.add("Relu", {value}) : value;
}

void multiply_into(const Tensor& output, const Tensor& a, const Tensor& b, const Tensor& bias, bool relu,
                   ProductSeries* series) {
  if (output.numel() == 0) return;
  if (a.size(-1) == 0) {
    bias ? output.copy_from(relu ? paddle_dp::relu(bias).value() : bias) : output.fill(0);
    return;
  }
  const Shape batch = batch_shape_of(output);
  const Matmul op{as_matrices(a, batch),
                  as_matrices(b, batch),
                  bias ? bias.contiguous() : bias,
                  output.reshape({batch.numel(), output.size(-2), output.size(-1)}),
                  relu,
                  series != nullptr ? series->packed : nullptr,
                  series != nullptr && !std::exchange(series->has_begun, true)};
  output.dtype() == a.dtype() ? launch(op) : launch(WideMatmul{op});
}

Tensor multiply(const Tensor& a, const Tensor& b, std::optional<DType> dtype) {
  Shape shape = broadcast_shapes("matmul", batch_shape_of(a), batch_shape_of(b));
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  Tensor result = Tensor::empty(shape, dtype.value_or(a.dtype()), a.device());
  multiply_into(result, a, b);
  return result;
}

Variable matmul(const Variable& a, const Variable& b) {
  if (onnx::is_exporting()) {
    const Variable left = autocast(a), right = autocast(b);
    onnx::Mapping graph("matmul");
    return graph.gives(matmul(a, b), graph.add("MatMul", {left, right}));
  }
  require(a.rank() >= 1 && b.rank() >= 1 && a.size(-1) == b.size(b.rank() == 1 ? 0 : -2),
          "matmul: the shapes {} and {} do not fit", a.shape(), b.shape());
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  if (b.rank() == 2 && a.rank() > 2) return reshape(matmul(as_rows(a), b), a.shape().with(-1, b.size(1)));
  for (int axis = -3; axis >= -std::min(a.rank(), b.rank()); --axis) {
    require(a.size(axis) == b.size(axis) || a.size(axis) == 1 || b.size(axis) == 1,
            "matmul: the shapes {} and {} do not fit", a.shape(), b.shape());
  }
  const Variable left = autocast(a);
  const Variable right = autocast(b);
  require_alike("matmul", {left, right});
  return record_product(a, b, left, right);
}

Variable linear(const Variable& x, const Variable& weight, const Variable& bias, Activation activation) {
  const bool rectifies = activation == Activation::relu;
  if (onnx::is_exporting()) {
    const Variable matrix = autocast(weight);
    onnx::Mapping graph("linear");
    return graph.gives(linear(x, weight, bias, activation), add_linear(graph, x, matrix, bias, rectifies));
  }
  return record_linear(LinearPass(x, weight, bias, rectifies), weight, bias, rectifies);
}

Variable activated_linear(const Variable& x, const Variable& weight, const Variable& bias,
                          ActivationFunction activation) {
  if (onnx::is_exporting()) return activation(linear(x, weight, bias));
  const std::optional<FusedActivation> fused = fused_form_of(activation);
  if (fused == FusedActivation::relu) return linear(x, weight, bias, Activation::relu);
  const LinearPass pass(x, weight, bias, false);
  if (!fused || !bias.requires_grad() || !suits_fused_gradient(pass.result))
    return activation(record_linear(pass, weight, bias, false));
  const auto derivative = [saved = std::array{Saved(pass.input), Saved(pass.matrix), Saved(pass.offset)},
                           product = pass.result, activation, kind = *fused](Backward& back) {
    const Variable input = back.use(saved[0]), matrix = back.use(saved[1]);
    if (!back.is_recorded()) return linear_derivative(back, input, matrix, before_activation(back, kind, product));
    add_gradients_of_twin(back, {input, matrix, back.use(saved[2])},
                          [&](const auto& in) { return activation(linear(in[0], in[1], in[2])); });
  };
  return record("activated_linear", activation(pass.result).value(), {pass.input, weight, bias}, derivative);
}

}  // namespace paddle_dp
