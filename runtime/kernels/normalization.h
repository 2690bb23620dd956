#pragma once

#include <paddle_dp/kernel.h>

// The norms, on contiguous, floating matrices that are not empty. The matrices of one call have one type. The other
// tensors are contiguous too, and unless stated are float64 for float64 matrices and float32 otherwise.
namespace paddle_dp {

/// Each row of [rows, width] gets mean 0 and variance 1, and is then scaled by `weight`[width] and shifted by the
/// optional `bias`[width]. `inverse_deviations`[rows], which include `epsilon`, and `means`[rows, 2] are for the
/// gradient. A mean is kept as a rounded value and its remainder, which matters when it is far larger than the
/// deviation. Without `means`, the mean counts as 0, which makes this the RMS norm. Beside a float32 input,
/// the output, its gradient and `branch` may have 16 bits.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  Tensor input, weight, bias;
  double epsilon = 0;
  Tensor output, means, inverse_deviations;
  /// Optional, and only for a float32 or float64 input: the rows are those of `input` + `branch`, which `sum` gets.
  Tensor branch{}, sum{};
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.weight), reads(self.bias), reads(self.branch);
    writes(self.output), writes(self.means), writes(self.inverse_deviations), writes(self.sum);
  }
  auto numbers() const { return std::tuple(epsilon); }
};

struct LayerNormGradient {
  static constexpr std::string_view name = "layer_norm_gradient";
  Tensor input, weight, means, inverse_deviations, output_gradient;
  Tensor input_gradient, weight_gradient, bias_gradient;
  /// Optional: the gradient that reaches the input by other ways, which `input_gradient` then includes.
  Tensor residual_gradient{};
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.weight), reads(self.means), reads(self.inverse_deviations),
        reads(self.output_gradient), reads(self.residual_gradient);
    writes(self.input_gradient), writes(self.weight_gradient), writes(self.bias_gradient);
  }
};

/// For each column of [matrices, rows, width], with d = `input` - `centres`: the sum of `factor`, and the sum of
/// `factor` * d. Without a `factor`, d takes its place. `centres` is float64[matrices, width], and `sums`
/// float64[2, matrices, width]. Statistics come in this form so that those of several parts of a batch can be added.
struct ColumnSums {
  static constexpr std::string_view name = "column_sums";
  Tensor input, centres, factor, sums;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.centres), reads(self.factor), writes(self.sums);
  }
};

/// On [matrices, rows, width]: output = (input - c[0]) * c[1] + c[2] + other * c[3], where c is
/// `coefficients`[4, matrices, width]. Without `other`, there is no c[3].
struct ColumnAffine {
  static constexpr std::string_view name = "column_affine";
  Tensor input, other, coefficients, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.other), reads(self.coefficients), writes(self.output);
  }
};

}  // namespace paddle_dp
