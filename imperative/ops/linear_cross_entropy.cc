// The sum of the losses has one element, so its gradients are known up to one factor before backward runs. Forward
// therefore computes them while it has a block's logits, and backward only scales them. That takes the three products
// of a plain linear layer, where making the logits again in backward would take four.
#include <paddle_dp/loss.h>

#include "imperative/ops/products.h"
#include "imperative/ops/row_ops.h"
#include "runtime/core/lazy_tensor.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// Each block reads the weight three times, so it needs enough rows for products at full speed.
int64_t rows_in_a_block(Device device) { return device.is_cpu() ? 256 : 2048; }

// Adds a x b to `total`, in pieces, so that the product needs no second tensor of that size.
void add_product_in_pieces(const Tensor& total, const Tensor& a, const Tensor& b) {
  const int64_t piece = total.device().is_cpu() ? 1024 : 16384;
  for (int64_t first = 0; first < total.size(0); first += piece) {
    const int64_t rows = std::min(piece, total.size(0) - first);
    total.slice(0, first, rows) += multiply(a.slice(0, first, rows), b, total.dtype());
  }
}

// Tensor cores need sizes and leading dimensions that are multiples of 8. So a card computes with further classes, up
// to a multiple of 64, which `CrossEntropy` leaves out: 50,257 become 50,304.
int64_t padded_classes(int64_t classes, Device device) {
  return device.is_cpu() || classes % 8 == 0 ? classes : (classes + 63) / 64 * 64;
}

// The optional `x`, followed by zeros up to `length` on axis 0.
Tensor padded_to(int64_t length, const Tensor& x) {
  if (!x || x.size(0) == length) return x;
  Tensor padded = Tensor::empty(x.shape().with(0, length), x.dtype(), x.device());
  padded.slice(0, 0, x.size(0)).copy_from(x);
  padded.slice(0, x.size(0), length - x.size(0)).fill(0);
  return padded;
}

struct BlockwiseLoss {
  Tensor sum;
  // Of the input, the weight and the bias, where wanted. They are `gain` times too large, and may be padded.
  std::array<Tensor, 3> gradients;
  double gain = 1;
  // The logits' gradient, if that is kept in place of the weight's.
  Tensor errors;
};

BlockwiseLoss compute_in_blocks(const std::vector<Variable>& inputs, const Tensor& labels, int64_t ignored) {
  const auto operand = [&](int i) {
    const NoGrad only_the_values;
    return with_memory(autocast(inputs[i]).value());
  };
  const int64_t classes = inputs[1].size(0), columns = padded_classes(classes, inputs[1].device());
  const Tensor x = operand(0), weight = padded_to(columns, operand(1)), bias = padded_to(columns, operand(2));
  require_alike("linear_cross_entropy", {x, weight, bias ? Variable(bias) : Variable()});
  const auto wide = [&](const Shape& shape) { return Tensor::empty(shape, summing_type(x.dtype()), x.device()); };
  // A loss scale comes too late to keep small probabilities from vanishing in float16.
  BlockwiseLoss loss{.gain = x.dtype() == float16 ? 32768.0 : 1.0};
  const std::array shapes{x.shape(), weight.shape(), bias.shape()};
  const auto is_wanted = [&](int i) { return !NoGrad::is_active() && inputs[i].requires_grad(); };
  // The errors of few rows are smaller than the weight's gradient, which backward then writes straight to its place.
  const bool keeps_errors = is_wanted(1) && !is_half(x.dtype()) && columns == classes &&
                            x.size(0) <= std::min(rows_in_a_block(x.device()), x.size(1));
  for (int i = 0; i < 3; ++i) {
    if (is_wanted(i) && (i != 1 || !keeps_errors)) loss.gradients[i] = wide(shapes[i]);
  }
  const auto& [of_x, of_weight, of_bias] = loss.gradients;
  if (of_bias) of_bias.fill(0);
  const Tensor terms = wide({x.size(0)});
  for (int64_t first = 0; first < x.size(0); first += rows_in_a_block(x.device())) {
    const int64_t rows = std::min(rows_in_a_block(x.device()), x.size(0) - first);
    const Tensor block = x.slice(0, first, rows), logits = Tensor::empty({rows, columns}, x.dtype(), x.device());
    const Tensor errors = of_x || is_wanted(1) || of_bias ? logits : Tensor{};  // They overwrite the logits.
    if (keeps_errors) loss.errors = errors;
    multiply_into(logits, block, weight.transpose(0, 1), bias);
    launch(CrossEntropy{logits,
                        {},
                        labels.slice(0, first, rows),
                        ignored,
                        terms.slice(0, first, rows),
                        errors,
                        loss.gain,
                        columns - classes});
    if (of_x) multiply_into(of_x.slice(0, first, rows), errors, weight);
    if (of_weight && first == 0) multiply_into(of_weight, errors.transpose(0, 1), block);
    if (of_weight && first > 0) add_product_in_pieces(of_weight, errors.transpose(0, 1), block);
    if (of_bias) of_bias += sum(widened(errors), 0);
  }
  loss.sum = sum(terms).value();
  return loss;
}

Variable sum_of_losses(const std::vector<Variable>& inputs, const Tensor& labels, std::optional<int64_t> ignored = {}) {
  const BlockwiseLoss loss = compute_in_blocks(inputs, labels, ignored.value_or(INT64_MIN));
  const auto derivative = [loss, labels, ignored, type = is_stored_narrow(inputs[1]) ? float32 : inputs[1].dtype(),
                           saved = std::array{Saved(inputs[0]), Saved(inputs[1]), Saved(inputs[2])}](Backward& back) {
    if (back.is_recorded()) {
      return add_gradients_of_twin(
          back, {back.use(saved[0]), back.use(saved[1]), back.use(saved[2])}, [&](const auto& in) {
            return nn::cross_entropy(linear(cast(in[0], type), cast(in[1], type), in[2]), labels, {ignored}).sum();
          });
    }
    const Tensor factor = back.gradient().value() / loss.gain;
    for (int i = 0; i < 3; ++i) {
      if (!back.needs(i)) continue;
      const Tensor room = back.room_for(i);
      if (i == 1 && loss.errors) {
        multiply_into(room, loss.errors.transpose(0, 1), back.use(saved[0]).value() * factor);
      } else {
        launch(Map<fn::Multiply>{
            {}, {loss.gradients[i].slice(0, 0, room.size(0)), factor.broadcast_to(room.shape())}, room});
      }
      back.add(i, room);
    }
  };
  return record("linear_cross_entropy", loss.sum, inputs, derivative);
}

}  // namespace

Loss nn::linear_cross_entropy(const Variable& x, const Variable& weight, const Variable& bias, const Tensor& labels,
                              std::optional<int64_t> ignored_label) {
  Shape expected = labels.shape();
  expected.push_back(weight.rank() == 2 ? weight.size(1) : -1);
  require(labels && x.shape() == expected && (!bias || bias.shape() == Shape{weight.size(0)}),
          "linear_cross_entropy: the input {} does not fit the weight {}, the bias {} and the labels {}", x.shape(),
          weight.shape(), bias.shape(), labels.shape());
  constexpr int64_t few_classes = 1024;
  if (weight.size(0) <= few_classes || labels.numel() == 0 || onnx::is_exporting())
    return cross_entropy(linear(x, weight, bias), labels, {.ignored_label = ignored_label});
  Tensor classes = own_row_numbers("linear_cross_entropy", labels, weight);
  Variable rows = as_rows(x);
  if (ignored_label && !x.device().is_cpu()) {
    // To drop the ignored rows, the host would have to wait for their number. They may hold anything, so they are
    // zeroed.
    const Tensor counts = not_equal(classes, *ignored_label);
    return {sum_of_losses({where(unsqueeze(counts, 1), rows, 0), weight, bias}, classes, ignored_label),
            sum(counts).value()};
  }
  if (ignored_label) {
    const Tensor counted =
        masked_select(arange(classes.numel(), x.device()), not_equal(classes, *ignored_label)).value();
    rows = take_distinct_rows(rows, counted);
    classes = take_distinct_rows(classes, counted).value();
  }
  if (classes.numel() == 0) return cross_entropy(linear(rows, weight, bias), classes);
  return {sum_of_losses({rows, weight, bias}, classes), classes.numel()};
}

}  // namespace paddle_dp
