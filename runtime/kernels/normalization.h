#pragma once

#include <paddle_dp/kernel.h>

// Layer and batch norm, on contiguous, floating [rows, width] matrices that are not empty. The matrices of one call
// have one type. Vectors are contiguous, and float64 for float64 matrices and float32 otherwise.
namespace paddle_dp {

/// Each row gets mean 0 and variance 1, and is then scaled by `weight`[width] and shifted by `bias`[width].
/// `means`[rows] and `inverse_deviations`[rows], which include `epsilon`, are for the gradient.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  Tensor input, weight, bias;
  double epsilon = 0;
  Tensor output, means, inverse_deviations;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.weight), reads(self.bias);
    writes(self.output), writes(self.means), writes(self.inverse_deviations);
  }
};

struct LayerNormGradient {
  static constexpr std::string_view name = "layer_norm_gradient";
  Tensor input, weight, means, inverse_deviations, output_gradient;
  Tensor input_gradient, weight_gradient, bias_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.weight), reads(self.means), reads(self.inverse_deviations),
        reads(self.output_gradient);
    writes(self.input_gradient), writes(self.weight_gradient), writes(self.bias_gradient);
  }
};

/// `sums`, a float64[2, width], gets each column's sum of `a` and its sum of `a` * `b`, computed in float64.
/// Batch norm's statistics come in this form so that ranks can add theirs up.
struct ColumnSums {
  static constexpr std::string_view name = "column_sums";
  Tensor a, b, sums;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.a), reads(self.b), writes(self.sums); }
};

/// output = (input - c[0]) * c[1] + c[2] + other * c[3], then ReLU if asked for, where c is `coefficients`[4, width].
/// Without `other`, there is no c[3].
struct ColumnAffine {
  static constexpr std::string_view name = "column_affine";
  Tensor input, other, coefficients, output;
  bool relu = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.other), reads(self.coefficients), writes(self.output);
  }
};

}  // namespace paddle_dp
