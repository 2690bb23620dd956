#pragma once

#include <paddle_dp/kernel.h>

// Batch norm on contiguous, floating [rows, channels] matrices of one type, which may have no rows. The other tensors
// are contiguous too, and unless stated are float64 for float64 matrices and float32 otherwise. Each direction is two
// primitives, so that the sums of the batch's other parts can be added in between.
namespace paddle_dp {

/// The rows of the float64 tensors that these primitives pass on. Each has a value for each channel.
namespace batch_norm {
enum Totals : uint8_t { samples, pivots, pivot_squares, rests, rest_squares, rows_of_totals };
enum Statistics : uint8_t { count, mean, variance, inverse_deviation, scale, rows_of_statistics };
}  // namespace batch_norm

/// The sums that give the channels' means and variances. Those of several parts of a batch can be added.
struct BatchNormTotals {
  static constexpr std::string_view name = "batch_norm_totals";
  Tensor input, totals;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.totals); }
};

/// output = (input - mean) / deviation * weight + bias + the optional `residual`, then ReLU if asked for. The mean and
/// the variance come from the batch's `totals` or, without those, from the float64 `running_mean` and `running_var`.
/// `statistics` and `coefficients`[3, channels] are for the gradient.
struct BatchNormForward {
  static constexpr std::string_view name = "batch_norm";
  Tensor input, residual, totals, running_mean, running_var, weight, bias;
  double epsilon = 0;
  bool relu = false;
  Tensor statistics, coefficients, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.residual), reads(self.totals), reads(self.running_mean), reads(self.running_var);
    reads(self.weight), reads(self.bias);
    writes(self.statistics), writes(self.coefficients), writes(self.output);
  }
  auto numbers() const { return std::tuple(epsilon, relu); }
};

/// Moves the running statistics, both float32 or both float64, towards the batch's. A channel stays as it is if the
/// batch has only one value, or if its statistics are not finite in float32.
struct BatchNormTracking {
  static constexpr std::string_view name = "batch_norm_tracking";
  Tensor statistics;
  double momentum = 0;
  Tensor running_mean, running_var;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.statistics), writes(self.running_mean), writes(self.running_var);
  }
  auto numbers() const { return std::tuple(momentum); }
};

/// With g the gradient before the ReLU, if there was one: `sums`, float64[2, channels], gets the sums of g and of
/// g * (input - mean), and the parameters get their gradients from these rows. Without a residual, what the ReLU passed
/// is worked out again from the `coefficients`, which saves reading its result. After a residual and a ReLU, give that
/// result as `output`; g, which is the residual's gradient, is then stored in `passed_gradient`.
struct BatchNormGradientSums {
  static constexpr std::string_view name = "batch_norm_gradient_sums";
  Tensor input, statistics, coefficients, output, output_gradient;
  bool relu = false;
  Tensor passed_gradient, sums, weight_gradient, bias_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.statistics), reads(self.coefficients), reads(self.output),
        reads(self.output_gradient);
    writes(self.passed_gradient), writes(self.sums), writes(self.weight_gradient), writes(self.bias_gradient);
  }
  auto numbers() const { return std::tuple(relu); }
};

/// `sums` are those of the whole batch, and undefined if the statistics were the running ones. `relu` is for a forward
/// without a residual; after one with, `output_gradient` is the passed gradient.
struct BatchNormInputGradient {
  static constexpr std::string_view name = "batch_norm_input_gradient";
  Tensor input, statistics, coefficients, sums, output_gradient;
  bool relu = false;
  Tensor input_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.statistics), reads(self.coefficients), reads(self.sums), reads(self.output_gradient);
    writes(self.input_gradient);
  }
  auto numbers() const { return std::tuple(relu); }
};

}  // namespace paddle_dp
