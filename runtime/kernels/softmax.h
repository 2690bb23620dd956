#pragma once

#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

// Primitives on each row of a contiguous, floating [rows, classes] input with at least one class. What they write for
// each row is float64 for a float64 input and float32 otherwise.
namespace paddle_dp {

/// log(sum(exp(input[i]))) as the two terms of `output`[rows, 2]: a shift, which is the row's largest value if that is
/// finite and otherwise 0, and the log of the sum of exp(input[i] - shift). Adding them would round the second away
/// when the first is large, so whoever needs input[i] minus the total subtracts one after the other.
struct LogSumExp {
  static constexpr std::string_view name = "log_sum_exp";
  Tensor input, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
};

/// Which columns the rows of a stack of causal attention matrices see.
template <class Period>
struct BasicCausalRows {
  Period period = 0;  ///< Rows in each matrix; 0 if all rows see all columns.
  int64_t first = 0;  ///< The last column that a matrix's first row sees.

  PADDLE_DP_PORTABLE int64_t visible(int64_t row, int64_t columns) const {
    return period == 0 ? columns : math::min(first + row % period + 1, columns);
  }
};
/// A card's kernel keeps the period in a type that it can divide by faster.
using CausalRows = BasicCausalRows<int64_t>;

/// output[i] = softmax(scale * input[i]) over the visible columns, and 0 in the others. A row whose visible inputs
/// are all minus infinity gives zeros. `scale` is positive. The output has the input's type, and may be the input.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  Tensor input, output;
  double scale = 1;
  CausalRows causal{};
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
  auto numbers() const { return std::tuple(scale, causal); }
};

/// input_gradient = scale * p * (g - the row's sum of p * g), all of one type. It may be `output_gradient`.
struct SoftmaxGradient {
  static constexpr std::string_view name = "softmax_gradient";
  Tensor probabilities, output_gradient, input_gradient;
  double scale = 1;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.probabilities), reads(self.output_gradient), writes(self.input_gradient);
  }
  auto numbers() const { return std::tuple(scale); }
};

[[noreturn]] void fail_outside_classes(int64_t label, int64_t classes);

/// The softmax, the loss and optionally its gradient, in one kernel: losses[i] = log(sum(exp(logits[i]))) - logits[i,
/// labels[i]]. The optional `log_sums` get what `LogSumExp` gives. A row whose int64 label is `ignored` gets zeros in
/// every output. Any other label outside the classes is reported as `fail_outside_classes` does; on a card that happens
/// at the next wait.
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  Tensor logits, log_sums, labels;
  int64_t ignored = -1;
  Tensor losses;
  /// Optional: `gain` times the gradient of each row's loss, in the type of the logits. It may be the logits.
  Tensor logit_gradients{};
  double gain = 1;
  /// So many last columns are no classes. They may hold anything, and their gradient is 0.
  int64_t padding = 0;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.logits), reads(self.labels), writes(self.log_sums), writes(self.losses), writes(self.logit_gradients);
  }
  auto numbers() const { return std::tuple(ignored, gain, padding); }
};

/// The gradient of the logits, in their type, where that of each row's loss is known only after `CrossEntropy` has run.
struct CrossEntropyGradient {
  static constexpr std::string_view name = "cross_entropy_gradient";
  Tensor logits, log_sums, labels;
  int64_t ignored = -1;
  Tensor loss_gradients, logit_gradients;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.logits), reads(self.log_sums), reads(self.labels), reads(self.loss_gradients);
    writes(self.logit_gradients);
  }
  auto numbers() const { return std::tuple(ignored); }
};

}  // namespace paddle_dp
