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

Variable multiply_matrices(const Variable& a, const Variable& b) {
  // A transposed operand gets a transposed gradient, so that undoing the transpose leaves it contiguous.
  const auto product_like = [](bool transposed, const Variable& left, const Variable& right) {
    if (!transposed) return multiply_matrices(left, right);
    return transpose(multiply_matrices(transpose(right, -1, -2), transpose(left, -1, -2)), -1, -2);
  };
  return record("matmul", multiply(a.value(), b.value()), {a, b},
                [saved_a = Saved(a), saved_b = Saved(b), product_like](Backward& back) {
                  const Variable left = back.use(saved_a);
                  const Variable right = back.use(saved_b);
                  const auto is_transposed = [](const Variable& x) { return x.value().strides()[x.rank() - 1] != 1; };
                  if (back.needs(0))
                    back.add(0, product_like(is_transposed(left), back.gradient(), transpose(right, -1, -2)));
                  if (back.needs(1))
                    back.add(1, product_like(is_transposed(right), transpose(left, -1, -2), back.gradient()));
                });
}

void linear_derivative(Backward& back, const Variable& x, const Variable& weight, const Variable& gradient) {
  const Variable rows = as_rows(gradient);
  if (back.needs(0)) back.add(0, reshape(multiply_matrices(rows, weight), x.shape()));
  if (back.needs(1) && back.is_recorded()) back.add(1, multiply_matrices(transpose(rows, 0, 1), as_rows(x)));
  if (back.needs(1) && !back.is_recorded()) {
    const Tensor room = back.room_for(1);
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
  launch(Matmul{as_matrices(a, batch), as_matrices(b, batch), bias ? bias.contiguous() : bias,
                output.reshape({batch.numel(), output.size(-2), output.size(-1)}), relu, packed_b});
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  Shape shape = broadcast_shapes("matmul", batch_shape_of(a), batch_shape_of(b));
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  Tensor result = Tensor::empty(shape, a.dtype(), a.device());
  multiply_into(result, a, b);
  return result;
}

Variable matmul(const Variable& a, const Variable& b) {
  const Variable left = autocast(a);
  const Variable right = autocast(b);
  require_alike("matmul", {left, right});
  require(a.rank() >= 1 && b.rank() >= 1 && a.size(-1) == b.size(b.rank() == 1 ? 0 : -2),
          "matmul: the shapes {} and {} do not fit", a.shape(), b.shape());
  if (b.rank() == 1) return squeeze(matmul(left, unsqueeze(right, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(left, 0), right), -2);
  if (b.rank() == 2) return reshape(multiply_matrices(as_rows(left), right), a.shape().with(-1, b.size(1)));
  return multiply_matrices(left, right);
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
  return record("linear", result, {input, matrix, offset},
                [x = Saved(input), weight = Saved(matrix), gate = rectifies ? Saved(result) : Saved()](Backward& back) {
                  linear_derivative(back, back.use(x), back.use(weight), before_relu(back, gate));
                });
}

}  // namespace paddle_dp
