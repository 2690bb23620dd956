// The optimizers that are written in ops, through the same `UpdateRule` as a user's own.
#include <cmath>

#include <paddle_dp/ops.h>
#include <paddle_dp/optim.h>

#include "imperative/optim/option_checks.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Overwrites `tensor`, and returns it.
const Tensor& overwrite(const Tensor& tensor, const Variable& value) {
  tensor.copy_from(value.value());
  return tensor;
}

// Moves a running mean towards `value`. A mean of zeros would otherwise end subnormal, which is slow on many
// processors.
const Tensor& move_mean(const Tensor& mean, double kept, const Variable& value) {
  const Variable moved = mean * kept + value * (1 - kept);
  return overwrite(mean, moved * greater(abs(moved), scalar_like(moved, 1e-37)));
}

Variable norm_of(const Variable& x) { return sqrt(sum(x * x)); }

// `ratio` where both norms are positive, and otherwise 1, so that a parameter that starts at zero can leave it.
Variable trust_ratio(const Variable& ratio, const Variable& weight_norm, const Variable& step_norm) {
  return where(greater(minimum(weight_norm, step_norm), scalar_like(ratio, 0)), ratio, scalar_like(ratio, 1));
}

void descend(const ParameterUpdate& update, const Variable& direction) {
  overwrite(update.weight, update.weight - direction * update.learning_rate);
}

void decay_and_descend(const ParameterUpdate& update, const Variable& direction) {
  descend(update, update.weight_decay == 0 ? direction : direction + update.weight * update.weight_decay);
}

UpdateRule rms_prop_rule(const RmsPropOptions& options) {
  require_fraction("alpha", options.alpha);
  require_fraction("the momentum", options.momentum);
  require_epsilon(options.epsilon);
  UpdateRule rule{.name = "rmsprop",
                  .state = {"square_avg"},
                  .has_momentum = options.momentum > 0,
                  .constants = {options.alpha, options.epsilon, options.momentum, options.centered ? 1.0 : 0.0}};
  if (options.momentum > 0) rule.state.insert(rule.state.begin(), "momentum_buffer");
  if (options.centered) rule.state.emplace_back("grad_avg");
  rule.apply = [options](const ParameterUpdate& update) {
    const Tensor& gradient = update.gradient;
    Variable spread = move_mean(update.state[options.momentum > 0 ? 1 : 0], options.alpha, gradient * gradient);
    if (options.centered) {
      const Tensor& mean = move_mean(update.state.back(), options.alpha, gradient);
      spread = relu(spread - mean * mean);
    }
    const Variable direction = gradient / (sqrt(spread) + options.epsilon);
    descend(update, options.momentum > 0 ? overwrite(update.state[0], update.state[0] * options.momentum + direction)
                                         : direction);
  };
  return rule;
}

UpdateRule lion_rule(const LionOptions& options) {
  require_fraction("beta1", options.beta1);
  require_fraction("beta2", options.beta2);
  const auto apply = [options](const ParameterUpdate& update) {
    const Variable blend = update.state[0] * options.beta1 + update.gradient * (1 - options.beta1);
    const Tensor zero = scalar_like(blend, 0);
    decay_and_descend(update, cast(greater(blend, zero), blend.dtype()) - less(blend, zero));
    move_mean(update.state[0], options.beta2, update.gradient);
  };
  return {.name = "lion",
          .state = {"exp_avg"},
          .apply = apply,
          .applies_weight_decay = true,
          .has_momentum = true,
          .constants = {options.beta1, options.beta2}};
}

UpdateRule lamb_rule(const LambOptions& options) {
  require_fraction("beta1", options.beta1);
  require_fraction("beta2", options.beta2);
  require_epsilon(options.epsilon);
  const auto apply = [options](const ParameterUpdate& update) {
    const auto unbiased_mean = [&](const Tensor& mean, double beta, const Variable& value) {
      return move_mean(mean, beta, value) / (1 - std::pow(beta, static_cast<double>(update.step)));
    };
    const Variable first = unbiased_mean(update.state[0], options.beta1, update.gradient);
    const Variable second = unbiased_mean(update.state[1], options.beta2, update.gradient * update.gradient);
    const Variable direction = first / (sqrt(second) + options.epsilon) + update.weight * update.weight_decay;
    const Variable weight_norm = norm_of(update.weight);
    const Variable step_norm = norm_of(direction);
    descend(update, direction * trust_ratio(weight_norm / step_norm, weight_norm, step_norm));
  };
  return {.name = "lamb",
          .state = {"exp_avg", "exp_avg_sq"},
          .apply = apply,
          .needs_whole_tensors = true,
          .applies_weight_decay = true,
          .has_momentum = true,
          .constants = {options.beta1, options.beta2, options.epsilon}};
}

UpdateRule lars_rule(const LarsOptions& options) {
  require_fraction("the momentum", options.momentum);
  require_epsilon(options.epsilon);
  require(options.trust > 0, "the trust must be positive, not {}", options.trust);
  const auto apply = [options](const ParameterUpdate& update) {
    const Variable weight_norm = norm_of(update.weight);
    const Variable gradient_norm = norm_of(update.gradient);
    const Variable ratio =
        weight_norm * options.trust / (gradient_norm + weight_norm * update.weight_decay + options.epsilon);
    const Variable step =
        (update.gradient + update.weight * update.weight_decay) * trust_ratio(ratio, weight_norm, gradient_norm);
    descend(update, overwrite(update.state[0], update.state[0] * options.momentum + step));
  };
  return {.name = "lars",
          .state = {"momentum_buffer"},
          .apply = apply,
          .needs_whole_tensors = true,
          .applies_weight_decay = true,
          .has_momentum = true,
          .constants = {options.momentum, options.trust, options.epsilon}};
}

// A Newton-Schulz iteration, whose quintic polynomial takes every singular value close to 1 in few steps.
Variable orthogonalised(const Variable& matrix, int iterations) {
  if (matrix.size(0) > matrix.size(1))  // The products are smaller for a wide matrix.
    return transpose(orthogonalised(transpose(matrix, 0, 1), iterations), 0, 1);
  Variable x = matrix / maximum(norm_of(matrix), scalar_like(matrix, 1e-7));
  for (int i = 0; i < iterations; ++i) {
    const Variable gram = matmul(x, transpose(x, 0, 1));
    x = x * 3.4445 + matmul(gram * -4.7750 + matmul(gram, gram) * 2.0315, x);
  }
  return x;
}

void require_matrix(const Shape& shape) {
  require(shape.rank() >= 2,
          "Muon takes only matrices and filters, not a parameter of shape {}; give that to another optimizer", shape);
}

UpdateRule muon_rule(const MuonOptions& options) {
  require_fraction("the momentum", options.momentum);
  require(options.iterations > 0, "Muon needs at least one iteration, not {}", options.iterations);
  const auto apply = [options](const ParameterUpdate& update) {
    require_matrix(update.weight.shape());
    const Tensor& mean = move_mean(update.state[0], options.momentum, update.gradient);
    const Variable matrix =
        flatten(options.nesterov ? mean * options.momentum + update.gradient * (1 - options.momentum) : mean);
    const double tallness = std::max(1.0, static_cast<double>(matrix.size(0)) / static_cast<double>(matrix.size(1)));
    decay_and_descend(update, reshape(orthogonalised(matrix, options.iterations), mean.shape()) * std::sqrt(tallness));
  };
  return {.name = "muon",
          .state = {"momentum_buffer"},
          .apply = apply,
          .needs_whole_tensors = true,
          .applies_weight_decay = true,
          .has_momentum = true,
          .constants = {options.momentum, options.nesterov ? 1.0 : 0.0, static_cast<double>(options.iterations)}};
}

}  // namespace

RmsProp::RmsProp(const std::vector<Variable>& parameters, const RmsPropOptions& options)
    : Optimizer(parameters, rms_prop_rule(options), common_options(options)) {}

Lion::Lion(const std::vector<Variable>& parameters, const LionOptions& options)
    : Optimizer(parameters, lion_rule(options), common_options(options)) {}

Lamb::Lamb(const std::vector<Variable>& parameters, const LambOptions& options)
    : Optimizer(parameters, lamb_rule(options), common_options(options)) {}

Lars::Lars(const std::vector<Variable>& parameters, const LarsOptions& options)
    : Optimizer(parameters, lars_rule(options), common_options(options)) {}

Muon::Muon(const std::vector<Variable>& parameters, const MuonOptions& options)
    : Optimizer(parameters, muon_rule(options), common_options(options)) {
  for (const Variable& parameter : parameters) require_matrix(parameter.shape());
}

}  // namespace paddle_dp
