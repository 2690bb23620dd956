// Each optimizer turns its options into the rule of one update.
#include "imperative/autograd/node.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

template <class Rule>
void attach_tensors(UpdateTarget<Rule>& target, const PlannedUpdate& update) {
  const std::optional<Share>& share = update.slot.share;
  update.parameter.value().mark_changed();  // A share of rows counts its writes apart.
  const Tensor weight = share ? share->of(update.parameter.value()) : update.parameter.value();
  std::vector<Tensor>& state = update.slot.state;
  while (state.size() < target.state.size())
    state.push_back(Tensor::zeros(weight.shape(), weight.dtype(), weight.device()));
  autograd::Leaf& leaf = autograd::Access::leaf(update.parameter);
  if (const auto* dense = std::get_if<Tensor>(&leaf.gradient)) {
    target.weight = weight;
    target.gradient = share ? share->of(*dense) : *dense;
    std::ranges::copy(state, target.state.begin());
    return;
  }
  const SelectedRows& sparse = autograd::merged_gradient(leaf);
  target.weight = share ? weight : as_table(weight);
  target.gradient = as_table(sparse.value);
  target.rows = sparse.rows;
  std::ranges::transform(state, target.state.begin(), as_table);
}

enum class Decay { l2, decoupled };

// `rule_for` gives the rule of one parameter's update.
template <class RuleFor>
std::shared_ptr<Optimizer::State> make_state(const OptimizerRule& rule, const std::vector<Variable>& parameters,
                                             double weight_decay, Decay decay, bool lazy, RuleFor rule_for) {
  require(weight_decay >= 0, "the weight decay must not be negative, not {}", weight_decay);
  auto state = std::make_shared<Optimizer::State>();
  state->rule = rule;
  state->lazy = lazy;
  state->weight_decay = weight_decay;
  state->add(parameters, {});
  state->apply = [decay, rule_for, own = state.get()](std::span<const PlannedUpdate> updates) {
    Update<decltype(rule_for(updates.front()))> op;
    op.targets.reserve(updates.size());
    for (const PlannedUpdate& update : updates) {
      auto& target = op.targets.emplace_back();
      target.rule = rule_for(update);
      target.preparation = update.preparation;
      target.preparation.l2 = decay == Decay::l2 ? update.weight_decay : 0;
      target.every_row = own->updates_every_row(update.slot);
      attach_tensors(target, update);
    }
    launch(op);
  };
  return state;
}

void require_fraction(std::string_view name, double value) {
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {}", name, value);
}

void require_epsilon(double epsilon) { require(epsilon > 0, "epsilon must be positive, not {}", epsilon); }

void take_common_options(const Optimizer& optimizer, const auto& options) {
  optimizer.set_learning_rate(options.learning_rate);
  optimizer.set_clipping(options.clipping);
}

std::shared_ptr<Optimizer::State> adam_state(const std::vector<Variable>& parameters, const AdamOptions& options,
                                             Decay decay) {
  require_fraction("beta1", options.beta1);
  require_fraction("beta2", options.beta2);
  require_epsilon(options.epsilon);
  const double weight_decay = options.weight_decay.value_or(decay == Decay::l2 ? 0 : 0.01);
  const OptimizerRule adam{decay == Decay::l2 ? "adam" : "adamw",
                           {"exp_avg", "exp_avg_sq"},
                           true,
                           true,
                           {options.beta1, options.beta2, options.epsilon}};
  return make_state(adam, parameters, weight_decay, decay, options.lazy, [=](const PlannedUpdate& update) {
    const auto steps = static_cast<double>(update.slot.steps);
    const double correction = std::sqrt(1 - std::pow(options.beta2, steps));
    return rule::Adam{update.rate * correction / (1 - std::pow(options.beta1, steps)), options.epsilon * correction,
                      options.beta1, options.beta2, decay == Decay::l2 ? 1 : 1 - update.rate * update.weight_decay};
  });
}

}  // namespace

Sgd::Sgd(const std::vector<Variable>& parameters, const SgdOptions& options)
    : Optimizer(make_state({"sgd"}, parameters, options.weight_decay, Decay::l2, options.lazy,
                           [](const PlannedUpdate& update) { return rule::Sgd{update.rate}; })) {
  take_common_options(*this, options);
}

Momentum::Momentum(const std::vector<Variable>& parameters, const MomentumOptions& options)
    : Optimizer(
          make_state({"momentum", {"momentum_buffer"}, true, true, {options.momentum, options.nesterov ? 1.0 : 0.0}},
                     parameters, options.weight_decay, Decay::l2, options.lazy, [=](const PlannedUpdate& update) {
                       return rule::Momentum{update.rate, options.momentum, options.nesterov};
                     })) {
  require_fraction("the momentum", options.momentum);
  take_common_options(*this, options);
}

Adagrad::Adagrad(const std::vector<Variable>& parameters, const AdagradOptions& options)
    : Optimizer(make_state({"adagrad", {"sum"}, false, false, {options.epsilon}}, parameters, options.weight_decay,
                           Decay::l2, options.lazy, [=](const PlannedUpdate& update) {
                             return rule::Adagrad{update.rate, options.epsilon};
                           })) {
  require_epsilon(options.epsilon);
  take_common_options(*this, options);
}

DecayedAdagrad::DecayedAdagrad(const std::vector<Variable>& parameters, const DecayedAdagradOptions& options)
    : Optimizer(make_state({"decayed-adagrad", {"square_avg"}, true, false, {options.decay, options.epsilon}},
                           parameters, options.weight_decay, Decay::l2, options.lazy, [=](const PlannedUpdate& update) {
                             return rule::Adagrad{update.rate, options.epsilon, options.decay, 1 - options.decay};
                           })) {
  require_fraction("the decay", options.decay);
  require_epsilon(options.epsilon);
  take_common_options(*this, options);
}

Adam::Adam(const std::vector<Variable>& parameters, const AdamOptions& options)
    : Optimizer(adam_state(parameters, options, Decay::l2)) {
  take_common_options(*this, options);
}

AdamW::AdamW(const std::vector<Variable>& parameters, const AdamOptions& options)
    : Optimizer(adam_state(parameters, options, Decay::decoupled)) {
  take_common_options(*this, options);
}

}  // namespace paddle_dp
