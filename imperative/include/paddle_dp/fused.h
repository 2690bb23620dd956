#pragma once

#include <optional>

#include <paddle_dp/variable.h>

/// @file
/// Ops for transformer blocks. Each gives what two plain ops give, in fewer passes over memory.

namespace paddle_dp {

/// A residual stream whose latest branch has not been added yet, so that the norm that follows can add it.
struct Residual {
  Variable stream;
  /// May be undefined.
  Variable branch{};

  Variable sum() const;
};

struct NormedResidual {
  Variable sum, normed;
};

/// `x.sum()` and its `layer_norm`, which is cast to `normed_type` if that is given.
NormedResidual add_layer_norm(const Residual& x, const Variable& weight, const Variable& bias, double epsilon = 1e-5,
                              std::optional<DType> normed_type = {});
/// The same with `rms_norm`.
NormedResidual add_rms_norm(const Residual& x, const Variable& weight, double epsilon = 1e-6,
                            std::optional<DType> normed_type = {});

/// `activation(linear(x, weight, bias))`. For `relu`, `gelu`, `gelu_tanh` and `silu`, one pass of backward gives both
/// the activation's gradient and the bias's.
Variable activated_linear(const Variable& x, const Variable& weight, const Variable& bias,
                          Variable (*activation)(const Variable&));

}  // namespace paddle_dp
