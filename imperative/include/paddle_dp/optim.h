#pragma once

#include <optional>
#include <vector>

#include <paddle_dp/optimizer.h>

namespace paddle_dp {

/// `weight_decay` is an L2 penalty, added to the gradient, unless an optimizer says otherwise. Defaults are PyTorch's.
struct SgdOptions {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Sgd : Optimizer {
  explicit Sgd(const std::vector<Variable>& parameters, const SgdOptions& options = {});
};

struct MomentumOptions {
  double learning_rate = 1e-3;
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Momentum : Optimizer {
  explicit Momentum(const std::vector<Variable>& parameters, const MomentumOptions& options = {});
};

struct AdagradOptions {
  double learning_rate = 1e-2;
  double epsilon = 1e-10;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Adagrad : Optimizer {
  explicit Adagrad(const std::vector<Variable>& parameters, const AdagradOptions& options = {});
};

/// Adagrad on a running mean of the squares, with Paddle's defaults.
struct DecayedAdagradOptions {
  double learning_rate = 1e-2;
  double decay = 0.95;
  double epsilon = 1e-6;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct DecayedAdagrad : Optimizer {
  explicit DecayedAdagrad(const std::vector<Variable>& parameters, const DecayedAdagradOptions& options = {});
};

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// By default 0 for Adam, and 0.01 for AdamW, which shrinks the weights directly.
  std::optional<double> weight_decay{};
  Clipping clipping{};
  bool lazy = false;
};
struct Adam : Optimizer {
  explicit Adam(const std::vector<Variable>& parameters, const AdamOptions& options = {});
};
struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Variable>& parameters, const AdamOptions& options = {});
};

struct RmsPropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct RmsProp : Optimizer {
  explicit RmsProp(const std::vector<Variable>& parameters, const RmsPropOptions& options = {});
};

/// Lion (Chen and others, 2023) steps by the sign of a momentum. Its decay shrinks the weights directly.
struct LionOptions {
  double learning_rate = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.99;
  double weight_decay = 0;
  Clipping clipping{};
  bool lazy = false;
};
struct Lion : Optimizer {
  explicit Lion(const std::vector<Variable>& parameters, const LionOptions& options = {});
};

/// LAMB (You and others, 2020) scales Adam's step, with the decay added to it, to each parameter's own norm.
struct LambOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 0.01;
  Clipping clipping{};
};
struct Lamb : Optimizer {
  explicit Lamb(const std::vector<Variable>& parameters, const LambOptions& options = {});
};

/// LARS (You, Gitman and Ginsburg, 2017) scales each gradient to `trust` times its parameter's norm, before momentum.
struct LarsOptions {
  double learning_rate = 1;
  double momentum = 0.9;
  double trust = 1e-3;
  double epsilon = 1e-8;
  double weight_decay = 0;
  Clipping clipping{};
};
struct Lars : Optimizer {
  explicit Lars(const std::vector<Variable>& parameters, const LarsOptions& options = {});
};

/// Muon (Jordan and others, 2024) steps by the orthogonalised momentum. It takes only matrices and filters, so give the
/// biases, norms and embeddings to another optimizer. Its decay shrinks the weights directly. It is PyTorch's, except
/// that the Newton-Schulz iteration runs in the weights' type, not in bfloat16.
struct MuonOptions {
  double learning_rate = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  int iterations = 5;
  double weight_decay = 0.1;
  Clipping clipping{};
};
struct Muon : Optimizer {
  explicit Muon(const std::vector<Variable>& parameters, const MuonOptions& options = {});
};

}  // namespace paddle_dp
