// What all optimizers share: groups, the schedule, clipping and the check for overflow.
#include <numeric>
#include <set>

#include "imperative/autograd/node.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
#include "runtime/capture/capture.h"
#include "runtime/core/format.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

bool has_gradient(const Variable& parameter) {
  return parameter.requires_grad() && !std::holds_alternative<std::monostate>(parameter.gradient());
}

std::vector<double> squared_gradient_norms(const std::vector<Variable>& parameters) {
  if (parameters.empty()) return {};
  SumSquares op{.output = Tensor::empty({std::ssize(parameters)}, float64, parameters.front().device())};
  for (const Variable& parameter : parameters) {
    if (!has_gradient(parameter)) {
      op.inputs.push_back(op.output.slice(0, 0, 0));
    } else if (const auto* dense = std::get_if<Tensor>(&parameter.gradient())) {
      op.inputs.push_back(dense->contiguous());
    } else {
      op.inputs.push_back(autograd::merged_gradient(autograd::Access::leaf(parameter)).value);
    }
  }
  launch(op);
  return op.output.to_vector<double>();
}

[[noreturn]] void fail_diverged(const Optimizer::State& state, const std::vector<double>& squares) {
  const auto bad = std::ranges::find_if(squares, [](double square) { return !std::isfinite(square); });
  const auto index = bad - squares.begin();
  fail<Diverged>("training has diverged: after {} updates, the gradients were not finite {} times in a row{}",
                 state.steps, state.skipped_in_a_row,
                 bad == squares.end() ? ""
                                      : fmt::format("; the first bad one is that of the optimizer's parameter {}, {}",
                                                    index, state.parameters[index].value()));
}

double checked_rate(double rate) {
  require(rate >= 0 && std::isfinite(rate), "the learning rate must be finite and not negative, not {}", rate);
  return rate;
}

Clipping checked_clipping(const Clipping& clipping) {
  for (const double limit : {clipping.global_norm, clipping.norm, clipping.value})
    require(limit >= 0, "a clipping limit must be positive, or 0 for none, not {}", limit);
  return clipping;
}

void require_usable(const UpdateRule& rule) {
  require(rule.apply && !rule.name.empty(), "an UpdateRule needs a name, and a function to apply");
  require(std::set(rule.state.begin(), rule.state.end()).size() == rule.state.size(),
          "the rule {} gives two tensors of its state one name", rule.name);
  require(!rule.has_momentum || !rule.state.empty(), "the rule {} has a momentum, but no state", rule.name);
}

}  // namespace

Optimizer::State::State(const std::vector<Variable>& its_parameters, UpdateRule its_rule, RuleRunner its_runner,
                        const OptimizerOptions& its_options)
    : rule(std::move(its_rule)),
      runner(std::move(its_runner)),
      options{checked_rate(its_options.learning_rate), its_options.weight_decay, checked_clipping(its_options.clipping),
              its_options.lazy} {
  require(options.weight_decay >= 0, "the weight decay must not be negative, not {}", options.weight_decay);
  require(!options.lazy || !rule.needs_whole_tensors, "the rule {} needs whole tensors, so it cannot be lazy",
          rule.name);
  add(its_parameters, {});
}

void Optimizer::State::add(const std::vector<Variable>& more, const GroupOptions& group) {
  for (const Variable& parameter : more) {
    autograd::Access::parameter_node(parameter);  // Throws for anything else.
    const auto [place, is_new] = slots.try_emplace(&parameter.value());
    if (is_new) parameters.push_back(parameter);
    place->second.group = group;
  }
}

Optimizer::State::Slot& Optimizer::State::slot_of(const Variable& parameter) {
  const auto found = slots.find(&parameter.value());
  require(found != slots.end(), "this optimizer does not have the parameter {}", parameter.value());
  return found->second;
}

Optimizer::Optimizer(const std::vector<Variable>& parameters, UpdateRule rule, const OptimizerOptions& options)
    : state_(std::make_shared<State>(parameters, std::move(rule), run_with_apply, options)) {
  require_usable(state_->rule);
}

std::vector<PlannedUpdate> Optimizer::State::plan(const Optimizer& optimizer, std::span<const WeightGradient> gradients,
                                                  const std::function<double(const WeightGradient&)>& scale_of) {
  const double rate = optimizer.learning_rate();
  require(std::isfinite(rate), "the schedule gives the learning rate {} after {} updates", rate, steps);
  std::vector<PlannedUpdate> updates;
  updates.reserve(gradients.size());
  for (const WeightGradient& given : gradients) {
    const Tensor& weight = given.weight;
    require(!is_half(weight.dtype()), "an optimizer needs float32 or float64 master weights, not {}; use Autocast",
            given.parameter.value());
    const GroupOptions group = optimizer.group_of(given.parameter);
    const double decay = *group.weight_decay;
    const rule::Preparation preparation{.scale = scale_of(given) * given.factor,
                                        .limit = options.clipping.value > 0 ? options.clipping.value : INFINITY,
                                        .l2 = rule.applies_weight_decay ? 0 : decay};
    ParameterState& state = slot_of(given.parameter).state;
    while (state.tensors.size() < rule.state.size())
      state.tensors.push_back(Tensor::zeros(weight.shape(), weight.dtype(), weight.device()));
    require(state.tensors.empty() || state.tensors[0].numel() == weight.numel(),
            "apply: the weights {} are not the piece of their parameter that its state is kept for", weight);
    updates.push_back({given, state, state.steps + 1, rate * group.learning_rate_factor,
                       rule.applies_weight_decay ? decay : 0, preparation,
                       optimizer.updates_every_row(given.parameter)});
  }
  return updates;
}

void Optimizer::apply(std::span<const WeightGradient> gradients, double gradient_scale, double norm) const {
  capture::refuse("it runs an optimizer");
  const std::vector<PlannedUpdate> updates = state_->plan(*this, gradients, [&](const WeightGradient& given) {
    return rule::clipped_scale(gradient_scale, norm, clipping().global_norm, given.squared_norm, clipping().norm);
  });
  for (const PlannedUpdate& update : updates) {
    update.state.steps = update.step;
    // A view of spaced rows counts its writes apart.
    if (std::holds_alternative<SelectedRows>(update.given.gradient)) update.given.parameter.value().mark_changed();
  }
  state_->runner(rule(), updates);
  ++state_->steps;
}

UpdateResult Optimizer::step(const UpdateOptions& options) const {
  const std::vector<double> squares = squared_gradient_norms(parameters());
  std::vector<WeightGradient> gradients;
  for (size_t i = 0; i < squares.size(); ++i) {
    const Variable& parameter = parameters()[i];
    require(!autograd::GradientControl::exists_for(parameter),
            "step: a DataParallel trains this optimizer's parameters, and its commit() steps it; delete this call");
    require(parameter.keyed_rows() == nullptr, "step: only a DataParallel can train a keyed table");
    require(!autograd::PartialBackward::has_left_gradient_of(parameter),
            "step: a gradient of shape {} has come from step.backward, and covers only this process's samples; give "
            "this optimizer to the DataParallel too",
            parameter.shape());
    ParameterState& state = state_->slot_of(parameter).state;
    if (state.steps == 0) state.layout.reset();
    require(!state.layout.has_value(),
            "step: a DataParallel has divided this optimizer's state among its processes; go on under another, or turn "
            "the first one's options sharded_update and compression off");
    if (has_gradient(parameter)) gradients.push_back({parameter, parameter.value(), parameter.gradient(), squares[i]});
  }
  const double norm =
      std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0)) * std::abs(options.gradient_scale);
  const bool applies = std::isfinite(norm);
  state_->skipped_in_a_row = applies || options.skip_overflow ? 0 : state_->skipped_in_a_row + 1;
  if (state_->skipped_in_a_row >= most_non_finite_steps) fail_diverged(*state_, squares);
  if (applies) apply(gradients, options.gradient_scale, norm);
  return {applies, norm};
}

void Optimizer::zero_grad() const {
  for (const Variable& parameter : state_->parameters) parameter.clear_gradient();
}

void Optimizer::add_group(const std::vector<Variable>& parameters, const GroupOptions& options) const {
  state_->add(parameters, options);
}

const std::vector<Variable>& Optimizer::parameters() const { return state_->parameters; }

GroupOptions Optimizer::group_of(const Variable& parameter) const {
  const GroupOptions& group = state_->slot_of(parameter).group;
  return {group.learning_rate_factor, group.weight_decay.value_or(state_->options.weight_decay)};
}

double Optimizer::learning_rate() const {
  return base_learning_rate() * (state_->schedule ? state_->schedule(steps()) : 1);
}

double Optimizer::base_learning_rate() const { return state_->options.learning_rate; }
void Optimizer::set_learning_rate(double rate) const { state_->options.learning_rate = checked_rate(rate); }
void Optimizer::set_schedule(Schedule schedule) const { state_->schedule = std::move(schedule); }
const Clipping& Optimizer::clipping() const { return state_->options.clipping; }
void Optimizer::set_clipping(const Clipping& clipping) const { state_->options.clipping = checked_clipping(clipping); }

int64_t Optimizer::steps() const {
  capture::refuse("it asks an optimizer for its steps or its learning rate");
  return state_->steps;
}

void Optimizer::set_steps(int64_t steps) const { state_->steps = steps; }
const UpdateRule& Optimizer::rule() const { return state_->rule; }
bool Optimizer::is_lazy() const { return state_->options.lazy; }

bool Optimizer::updates_every_row(const Variable& parameter) const {
  return !is_lazy() &&
         (rule().moves_without_gradient || rule().needs_whole_tensors || group_of(parameter).weight_decay != 0.0);
}

ParameterState Optimizer::state_of(const Variable& parameter) const { return state_->slot_of(parameter).state; }

void Optimizer::set_state(const Variable& parameter, ParameterState state) const {
  require(state.tensors.empty() || state.tensors.size() == rule().state.size(),
          "set_state: the rule {} keeps {} tensors for a parameter, not {}", rule().name, rule().state.size(),
          state.tensors.size());
  for (const Tensor& tensor : state.tensors) {
    require(tensor && tensor.is_contiguous() && tensor.dtype() == parameter.dtype() &&
                tensor.device() == parameter.device() &&
                (state.layout.has_value() || tensor.shape() == parameter.shape()),
            "set_state: {} is not a contiguous tensor like its parameter, {}", tensor, parameter.value());
  }
  state_->slot_of(parameter).state = std::move(state);
}

}  // namespace paddle_dp
