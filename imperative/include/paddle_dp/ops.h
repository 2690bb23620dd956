#pragma once

#include <optional>
#include <vector>

#include <paddle_dp/variable.h>

/// @file
/// Differentiable ops. They take tensors too, as constants. Shapes broadcast as in NumPy, mixed types give the wider
/// floating one, and an axis may count from the end. A misfit throws `InvalidArgument` with the op and the shapes.

namespace paddle_dp {

/// @name Arithmetic
/// @{
Variable operator+(const Variable& a, const Variable& b);
Variable operator-(const Variable& a, const Variable& b);
Variable operator*(const Variable& a, const Variable& b);
Variable operator/(const Variable& a, const Variable& b);
/// With a number, integer tensors give float32.
Variable operator+(const Variable& a, double b);
Variable operator*(const Variable& a, double b);
Variable operator/(const Variable& a, double b);
Variable operator-(double a, const Variable& b);
Variable operator/(double a, const Variable& b);
inline Variable operator-(const Variable& a, double b) { return a + -b; }
inline Variable operator+(double a, const Variable& b) { return b + a; }
inline Variable operator*(double a, const Variable& b) { return b * a; }
inline Variable operator-(const Variable& a) { return a * -1; }
Variable maximum(const Variable& a, const Variable& b);
Variable minimum(const Variable& a, const Variable& b);
Variable clamp(const Variable& x, double low, double high);
Variable abs(const Variable& x);
Variable exp(const Variable& x);
Variable log(const Variable& x);
Variable sqrt(const Variable& x);
Variable pow(const Variable& x, double exponent);
Variable cast(const Variable& x, DType dtype);
/// @}

/// @name Comparisons give uint8 masks of 0 and 1
/// @{
Tensor less(const Variable& a, const Variable& b);
Tensor less_equal(const Variable& a, const Variable& b);
Tensor equal(const Variable& a, const Variable& b);
Tensor not_equal(const Variable& a, const Variable& b);
inline Tensor greater(const Variable& a, const Variable& b) { return less(b, a); }
inline Tensor greater_equal(const Variable& a, const Variable& b) { return less_equal(b, a); }
Variable where(const Tensor& condition, const Variable& if_true, const Variable& if_false);
/// `value` with the type and device of `model`, and no axes.
Tensor scalar_like(const Variable& model, double value);
/// @}

/// @name Activations
/// @{
Variable relu(const Variable& x);
Variable leaky_relu(const Variable& x, double slope = 0.01);
Variable sigmoid(const Variable& x);
Variable tanh(const Variable& x);
Variable softplus(const Variable& x);
Variable silu(const Variable& x);
Variable gelu(const Variable& x);
/// GELU's approximation through tanh, which GPT-2 uses.
Variable gelu_tanh(const Variable& x);
Variable softmax(const Variable& x, int axis = -1);
Variable log_softmax(const Variable& x, int axis = -1);
/// @}

/// @name Reductions, over all axes if none is given
/// Integers are summed as int64. Tied extremes share the gradient.
/// @{
Variable sum(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
Variable mean(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
Variable max(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
Variable min(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
Variable product(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
/// The mean squared distance from the mean, without Bessel's correction.
Variable variance(const Variable& x, const Shape& axes = {}, bool keep_axes = false);
Variable log_sum_exp(const Variable& x, int axis = -1, bool keep_axis = false);
Tensor argmax(const Variable& x, int axis = -1);
Tensor argmin(const Variable& x, int axis = -1);
/// Undoes a broadcast from `shape`, by summing.
Variable sum_to(const Variable& x, const Shape& shape);
/// @}

/// @name Shapes. The results are views where `Tensor`'s are.
/// @{
Variable reshape(const Variable& x, const Shape& shape);
/// Joins the axes from `first_axis` on into one.
Variable flatten(const Variable& x, int first_axis = 1);
Variable unsqueeze(const Variable& x, int axis);
Variable squeeze(const Variable& x, int axis);
Variable permute(const Variable& x, const Shape& order);
Variable transpose(const Variable& x, int first_axis, int second_axis);
Variable broadcast_to(const Variable& x, const Shape& shape);
Variable slice(const Variable& x, int axis, int64_t start, int64_t length);
std::vector<Variable> split(const Variable& x, int axis, const std::vector<int64_t>& lengths);
Variable concat(const std::vector<Variable>& parts, int axis);
Variable stack(const std::vector<Variable>& parts, int axis);
/// @}

/// @name Indexing. An index outside its axis is an error with the value.
/// @{
/// int64 0 to `count` - 1.
Tensor arange(int64_t count, Device device = cpu);
/// The rows `ids` of `table`, in the shape of `ids` followed by a row's. The table's gradient is a `SelectedRows`.
Variable embedding(const Variable& table, const Tensor& ids);

/// result[i][j] is the dot product of `vectors[i]` and row `ids[i][j]` of the matrix `table`, as in negative sampling.
/// It spares the copy of the rows that `embedding` makes. Its type is the table's, whose gradient is a `SelectedRows`.
Variable embedding_dot(const Variable& table, const Tensor& ids, const Variable& vectors);

enum class BagPooling { sum, mean };
struct BagOptions {
  BagPooling pooling = BagPooling::sum;
  /// An id that adds nothing to a bag, does not count in its mean, and gets no gradient.
  std::optional<int64_t> padding_id;
};
/// One row for each bag: bag `b` pools the rows `ids[offsets[b]]` up to `ids[offsets[b + 1]]`, so there is one more
/// offset than there are bags. An empty bag gives zeros. The table's gradient is a `SelectedRows`.
Variable embedding_bag(const Variable& table, const Tensor& ids, const Tensor& offsets, const BagOptions& options = {});

/// For axis 1 of a matrix, result[i][j] = x[i][index[i][j]]. `index` is no larger than `x` on the other axes.
Variable gather(const Variable& x, int axis, const Tensor& index);
/// A copy of `x` with `values`, in the shape of `index`, added at the places that `gather` would read.
Variable scatter_add(const Variable& x, int axis, const Tensor& index, const Variable& values);
/// The same, but the values replace those of `x`. Values for one place are summed.
Variable scatter(const Variable& x, int axis, const Tensor& index, const Variable& values);
/// @}

/// @name Products
/// @{
/// The matrix product over the last two axes; the others broadcast. A vector counts as one row or one column.
Variable matmul(const Variable& a, const Variable& b);

/// An activation that a layer applies in the same pass.
enum class Activation { none, relu };

/// x times the transpose of `weight`[out, in], plus the optional `bias`[out].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);
/// @}

/// Gives the last axis mean 0 and variance 1, then scales it by `weight` and shifts it by `bias`.
Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon = 1e-5);

struct AttentionOptions {
  /// Query `i` sees the keys up to `i` only.
  bool causal = false;
  /// Broadcasts to [..., queries, keys]. A floating one is added to the scores; an integer one hides keys where it is
  /// 0. A query that sees no key gives zeros.
  Tensor mask{};
  /// Of the scores; by default 1 / sqrt(width).
  std::optional<double> scale{};
};
/// softmax(scale * query x transposed key + mask) x value, on [..., length, width]. The scores are made a few queries
/// at a time, and again in backward, so memory grows linearly with the length.
Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionOptions& options = {});

/// @name Images, of the shape [batch, channels, height, width]
/// @{
/// For the height, then the width. One number stands for both.
struct Size2d {
  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  int64_t height, width;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  Activation activation = Activation::none;
};
/// `weight` is [out, in / groups, height, width], and the optional `bias` [out].
Variable conv2d(const Variable& x, const Variable& weight, const Variable& bias = {},
                const Conv2dOptions& options = {});

struct Pool2dOptions {
  std::optional<Size2d> stride;  ///< The window by default.
  Size2d padding = 0;            ///< At most half the window. It counts in an average.
};
Variable max_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options = {});
Variable avg_pool2d(const Variable& x, Size2d window, const Pool2dOptions& options = {});
Variable adaptive_max_pool2d(const Variable& x, Size2d output);
Variable adaptive_avg_pool2d(const Variable& x, Size2d output);
/// @}

}  // namespace paddle_dp
