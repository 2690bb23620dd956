#pragma once

#include <paddle_dp/fused.h>
#include <paddle_dp/module.h>
#include <paddle_dp/ops/activations.h>
#include <paddle_dp/ops/normalization.h>

/// @file
/// Norms as layers.

namespace paddle_dp::nn {

class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, double epsilon = 1e-5);
  Variable operator()(const Variable& x) const { return layer_norm(x, weight, bias, epsilon_); }
  NormedResidual of_sum(const Residual& x, std::optional<DType> normed_type = {}) const {
    return add_layer_norm(x, weight, bias, epsilon_, normed_type);
  }

  Variable weight, bias;

 private:
  double epsilon_;
};

class RmsNorm : public Module {
 public:
  explicit RmsNorm(int64_t width, double epsilon = 1e-6);
  Variable operator()(const Variable& x) const { return rms_norm(x, weight, epsilon_); }
  NormedResidual of_sum(const Residual& x, std::optional<DType> normed_type = {}) const {
    return add_rms_norm(x, weight, epsilon_, normed_type);
  }

  Variable weight;

 private:
  double epsilon_;
};

class GroupNorm : public Module {
 public:
  GroupNorm(int64_t groups, int64_t channels, double epsilon = 1e-5);
  Variable operator()(const Variable& x) const { return group_norm(x, groups_, weight, bias, epsilon_); }

  Variable weight, bias;

 private:
  int64_t groups_;
  double epsilon_;
};

struct InstanceNormOptions {
  double epsilon = 1e-5;
  /// Whether it has a weight and a bias.
  bool affine = false;
};

/// It keeps no running statistics.
class InstanceNorm : public Module {
 public:
  explicit InstanceNorm(int64_t channels, const InstanceNormOptions& options = {});
  Variable operator()(const Variable& x) const;

  Variable weight, bias;

 private:
  int64_t channels_;
  double epsilon_;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The share of a batch's statistics in the running ones.
  double momentum = 0.1;
  Activation activation = Activation::none;
  /// Whether, inside a step, the statistics are those of all ranks' samples. Every rank must then run the layer,
  /// unless one vetoes the step. Otherwise each rank uses its own samples, and the running statistics are averaged.
  bool synchronised = true;
};

/// Normalises axis 1 of [batch, channels, ...]. Inside a step, the running statistics change only if it is applied.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});
  /// A `residual` of the input's shape is added before the activation, in the same pass over memory.
  Variable operator()(const Variable& x, const Variable& residual = {}) const;

  Variable weight, bias, running_mean, running_var;

 private:
  BatchNormOptions options_;
};

}  // namespace paddle_dp::nn
