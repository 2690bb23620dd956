#pragma once

#include <paddle_dp/variable.h>

/// @file
/// The norms that treat each sample by itself. Each `weight` and `bias` is optional. Statistics are kept in float32 or
/// wider, and the result has the type of `x`.

namespace paddle_dp {

/// Gives the last axis mean 0 and variance 1, then scales it by `weight` and shifts it by `bias`.
Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon = 1e-5);
/// Divides the last axis by its root mean square, then scales it by `weight`.
Variable rms_norm(const Variable& x, const Variable& weight, double epsilon = 1e-6);

/// For [batch, channels, ...]: gives each of a sample's `groups` of channels mean 0 and variance 1, then scales and
/// shifts each channel.
Variable group_norm(const Variable& x, int64_t groups, const Variable& weight = {}, const Variable& bias = {},
                    double epsilon = 1e-5);
/// The same with a group for each channel.
Variable instance_norm(const Variable& x, const Variable& weight = {}, const Variable& bias = {},
                       double epsilon = 1e-5);

}  // namespace paddle_dp
