// The optimizers whose arithmetic is a kernel, which prepares the gradient and updates in one pass over the memory.
#include <paddle_dp/optim.h>

#include "imperative/optim/optimizer_state.h"
#include "imperative/optim/option_checks.h"
#include "runtime/core/half_copy.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/update.h"

namespace paddle_dp {
namespace {

template <class Rule>
UpdateTarget<Rule> target_of(const Rule& rule, const PlannedUpdate& update) {
  UpdateTarget<Rule> target{.rule = rule, .preparation = update.preparation, .weight = update.given.weight};
  target.every_row = update.every_row;
  if (const auto* dense = std::get_if<Tensor>(&update.given.gradient)) {
    target.gradient = *dense;
    target.half_weight = current_half_copy(target.weight);
    std::ranges::copy(update.state.tensors, target.state.begin());
    return target;
  }
  const auto& sparse = std::get<SelectedRows>(update.given.gradient);
  if (target.weight.rank() != 2) target.weight = as_table(target.weight);
  target.gradient = as_table(sparse.value);
  target.rows = sparse.rows;
  std::ranges::transform(update.state.tensors, target.state.begin(), as_table);
  return target;
}

template <class Rule>
std::vector<Tensor> weights_with_half_copies(const Update<Rule>& op) {
  std::vector<Tensor> weights;
  for (const UpdateTarget<Rule>& target : op.targets) {
    if (target.half_weight) weights.push_back(target.weight);
  }
  return weights;
}

template <class Rule>
GatedUpdate::Kernel gated(Update<Rule> op) {
  constexpr int64_t each = sizeof(UpdateSettings<Rule>);
  GatedUpdate::Kernel kernel{Tensor::empty({std::ssize(op.targets), each}, uint8), {}, weights_with_half_copies(op)};
  auto* next = kernel.settings.data<UpdateSettings<Rule>>();
  for (const UpdateTarget<Rule>& target : op.targets) *next++ = {target.rule, target.preparation};
  for (const detail::Operand& operand : detail::operands_of(op)) kernel.operands.push_back(*operand.tensor);
  kernel.launch = [plain = std::move(op)](const Tensor& settings, std::span<const Tensor> scales) {
    Update<Rule> update = plain;
    for (int64_t i = 0; i < std::ssize(update.targets); ++i) {
      update.targets[i].settings = settings[i];
      update.targets[i].scale = scales[i];
    }
    launch(update);
  };
  return kernel;
}

// `kernel_rule` gives the kernel's arguments for one parameter's update.
template <class KernelRule>
std::shared_ptr<Optimizer::State> fused(const std::vector<Variable>& parameters, const UpdateRule& rule,
                                        const OptimizerOptions& options, KernelRule kernel_rule) {
  const auto primitive = [kernel_rule](std::span<const PlannedUpdate> updates) {
    Update<decltype(kernel_rule(updates.front()))> op;
    op.targets.reserve(updates.size());
    for (const PlannedUpdate& update : updates) op.targets.push_back(target_of(kernel_rule(update), update));
    return op;
  };
  const auto runner = [primitive](const UpdateRule& /*rule*/, std::span<const PlannedUpdate> updates) {
    const auto op = primitive(updates);
    launch(op);
    std::ranges::for_each(weights_with_half_copies(op), note_half_copy_updated);
  };
  auto state = std::make_shared<Optimizer::State>(parameters, rule, runner, options);
  state->gated_kernel = [primitive](std::span<const PlannedUpdate> updates) { return gated(primitive(updates)); };
  return state;
}

enum class Decay : uint8_t { l2, decoupled };

std::shared_ptr<Optimizer::State> adam_state(const std::vector<Variable>& parameters, const AdamOptions& options,
                                             Decay decay) {
  require_fraction("beta1", options.beta1);
  require_fraction("beta2", options.beta2);
  require_epsilon(options.epsilon);
  const UpdateRule adam{.name = decay == Decay::l2 ? "adam" : "adamw",
                        .state = {"exp_avg", "exp_avg_sq"},
                        .applies_weight_decay = decay == Decay::decoupled,
                        .has_momentum = true,
                        .constants = {options.beta1, options.beta2, options.epsilon}};
  const OptimizerOptions common{options.learning_rate, options.weight_decay.value_or(decay == Decay::l2 ? 0 : 0.01),
                                options.clipping, options.lazy};
  return fused(parameters, adam, common, [=](const PlannedUpdate& update) {
    const auto steps = static_cast<double>(update.step);
    const double correction = std::sqrt(1 - std::pow(options.beta2, steps));
    return rule::Adam{update.rate * correction / (1 - std::pow(options.beta1, steps)), options.epsilon * correction,
                      options.beta1, options.beta2, 1 - update.rate * update.weight_decay};
  });
}

}  // namespace

Sgd::Sgd(const std::vector<Variable>& parameters, const SgdOptions& options)
    : Optimizer(fused(parameters, {.name = "sgd", .moves_without_gradient = false}, common_options(options),
                      [](const PlannedUpdate& update) { return rule::Sgd{update.rate}; })) {}

Momentum::Momentum(const std::vector<Variable>& parameters, const MomentumOptions& options)
    : Optimizer(fused(parameters,
                      {.name = "momentum",
                       .state = {"momentum_buffer"},
                       .has_momentum = true,
                       .constants = {options.momentum, options.nesterov ? 1.0 : 0.0}},
                      common_options(options), [=](const PlannedUpdate& update) {
                        return rule::Momentum{update.rate, options.momentum, options.nesterov};
                      })) {
  require_fraction("the momentum", options.momentum);
}

Adagrad::Adagrad(const std::vector<Variable>& parameters, const AdagradOptions& options)
    : Optimizer(
          fused(parameters,
                {.name = "adagrad", .state = {"sum"}, .moves_without_gradient = false, .constants = {options.epsilon}},
                common_options(options), [=](const PlannedUpdate& update) {
                  return rule::Adagrad{update.rate, options.epsilon};
                })) {
  require_epsilon(options.epsilon);
}

DecayedAdagrad::DecayedAdagrad(const std::vector<Variable>& parameters, const DecayedAdagradOptions& options)
    : Optimizer(
          fused(parameters,
                {.name = "decayed-adagrad", .state = {"square_avg"}, .constants = {options.decay, options.epsilon}},
                common_options(options), [=](const PlannedUpdate& update) {
                  return rule::Adagrad{update.rate, options.epsilon, options.decay, 1 - options.decay};
                })) {
  require_fraction("the decay", options.decay);
  require_epsilon(options.epsilon);
}

Adam::Adam(const std::vector<Variable>& parameters, const AdamOptions& options)
    : Optimizer(adam_state(parameters, options, Decay::l2)) {}

AdamW::AdamW(const std::vector<Variable>& parameters, const AdamOptions& options)
    : Optimizer(adam_state(parameters, options, Decay::decoupled)) {}

}  // namespace paddle_dp
