#pragma once

#include <paddle_dp/kernel.h>

// Primitives on each row of a contiguous, floating [rows, classes] input with at least one class. What they write for
// each row is float64 for a float64 input and float32 otherwise.
namespace paddle_dp {

/// output[i] = log(sum(exp(input[i]))), without overflow. With `Map` it gives softmax and its logarithm.
struct LogSumExp {
  static constexpr std::string_view name = "log_sum_exp";
  Tensor input, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
};

[[noreturn]] void fail_outside_classes(int64_t label, int64_t classes);

/// losses[i] = log_sums[i] - logits[i, labels[i]], or 0 where the int64 label is `ignored`. Any other label outside
/// the classes is reported as `fail_outside_classes` does; on a card that happens at the next wait.
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  Tensor logits, log_sums, labels;
  int64_t ignored = -1;
  Tensor losses;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.logits), reads(self.log_sums), reads(self.labels), writes(self.losses);
  }
};

/// The gradient of the logits, in their type, from the gradient of each row's loss.
struct CrossEntropyGradient {
  static constexpr std::string_view name = "cross_entropy_gradient";
  Tensor logits, log_sums, labels;
  int64_t ignored = -1;
  Tensor loss_gradients, logit_gradients;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.logits), reads(self.log_sums), reads(self.labels), reads(self.loss_gradients);
    writes(self.logit_gradients);
  }
};

}  // namespace paddle_dp
