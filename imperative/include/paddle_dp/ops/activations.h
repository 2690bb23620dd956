#pragma once

#include <paddle_dp/variable.h>

/// @file
/// Activations.

namespace paddle_dp {

Variable relu(const Variable& x);
Variable leaky_relu(const Variable& x, double slope = 0.01);
Variable sigmoid(const Variable& x);
Variable tanh(const Variable& x);
Variable softplus(const Variable& x);
Variable silu(const Variable& x);
Variable gelu(const Variable& x);
/// GELU's approximation through tanh, which GPT-2 uses.
Variable gelu_tanh(const Variable& x);
/// Inputs of minus infinity get probability 0. If all are, all get 0.
Variable softmax(const Variable& x, int axis = -1);
Variable log_softmax(const Variable& x, int axis = -1);

/// An activation that a layer applies as part of its own op.
enum class Activation { none, relu };

}  // namespace paddle_dp
