// Under `Autocast`, a product is recorded with its weights as they were before the cast, so that their gradients are
// produced in float32. Those are sums over the samples. In float16, whether one overflows would depend on how many
// samples were summed together.
#include "imperative/ops/products.h"

#include "imperative/ops/support.h"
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

void linear_derivative(Backward& back, const Variable& x, const Variable& weight, const Variable& gradient) {
  const Variable rows = as_rows(gradient);
  if (back.needs(0)) back.add(0, reshape(multiply_matrices(rows, weight), x.shape()));
  if (back.needs(1) && back.is_recorded()) back.add(1, multiply_matrices(transpose(rows, 0, 1), as_rows(x)));
  if (back.needs(1) && !back.is_recorded()) {
    Tensor room = back.room_for(1);
    if (room.dtype() != float32) room = room.to(x.dtype());  // A 16-bit weight may have been cast to the other kind.
    multiply_into(room, rows.value().transpose(0, 1), as_rows(x).value());
    back.add(1, room);
  }
  back.add(2, rows);
}

}  // namespace

void multiply_into(const Tensor& output, const Tensor& a, const Tensor& b, const Tensor& bias, bool relu,
                   Tensor* packed_b) {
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
                  packed_b};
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
  require(x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1) &&
              (!bias || bias.shape() == Shape{weight.size(0)}),
          "linear: the input {} does not fit the weight {} and the bias {}", x.shape(), weight.shape(), bias.shape());
  const Variable input = autocast(x);
  const Variable matrix = autocast(weight);
  const Variable offset = autocast(bias);
  require_alike("linear", {input, matrix, offset});
  const bool rectifies = activation == Activation::relu;
  const Tensor result = Tensor::empty(x.shape().with(-1, weight.size(0)), input.dtype(), x.device());
  multiply_into(as_rows(result).value(), as_rows(input.detach()).value(), matrix.value().transpose(0, 1),
                offset.value(), rectifies);
  return record("linear", result, {input, weight, bias},
                [x = Saved(input), weight = Saved(matrix), gate = rectifies ? Saved(result) : Saved()](Backward& back) {
                  linear_derivative(back, back.use(x), back.use(weight), before_relu(back, gate));
                });
}

}  // namespace paddle_dp
