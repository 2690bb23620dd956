#pragma once

#include <paddle_dp/kernel.h>

#include "runtime/kernels/functions/activations.h"

namespace paddle_dp {

enum class FusedActivation : uint8_t { relu, gelu, gelu_tanh, silu };

/// Calls `action` with the function that gives the gradient before the activation, from its input and that after it.
template <class Action>
PADDLE_DP_PORTABLE void with_gradient_of(FusedActivation activation, const Action& action) {
  if (activation == FusedActivation::relu) return action(fn::WherePositive{});
  if (activation == FusedActivation::gelu) return action(fn::GeluGradient{});
  if (activation == FusedActivation::gelu_tanh) return action(fn::GeluTanhGradient{});
  action(fn::SiluGradient{});
}

/// For activation(x + bias), in one pass: the gradient before the activation, and the sums of its columns, which are
/// the gradient of the bias. `input` is x + bias; for ReLU the result serves too. The matrices are contiguous and not
/// empty, and have one floating type. `bias_gradient` is float64 for float64 matrices and float32 otherwise.
struct ActivationGradient {
  static constexpr std::string_view name = "activation_gradient";
  FusedActivation activation;
  Tensor input, output_gradient, input_gradient, bias_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.input), reads(self.output_gradient), writes(self.input_gradient), writes(self.bias_gradient);
  }
  auto numbers() const { return std::tuple(activation); }
};

}  // namespace paddle_dp
