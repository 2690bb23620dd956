// What all optimizers share: groups, the schedule, clipping and the check for overflow.
#include <numeric>

#include "imperative/autograd/node.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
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

double factor_to_limit(double norm, double limit) {
  constexpr double guard = 1e-6;  // As in PyTorch, so that results agree.
  return limit > 0 ? std::min(1.0, limit / (norm + guard)) : 1;
}

[[noreturn]] void fail_diverged(const Optimizer::State& state) {
  const std::vector<double> squares = squared_gradient_norms(state.parameters);
  const auto bad = std::ranges::find_if(squares, [](double square) { return !std::isfinite(square); });
  const auto index = bad - squares.begin();
  fail<Diverged>("training has diverged: after {} updates, the gradients were not finite {} times in a row{}",
                 state.steps, state.skipped_in_a_row,
                 bad == squares.end() ? ""
                                      : fmt::format("; the first bad one is that of the optimizer's parameter {}, {}",
                                                    index, state.parameters[index].value()));
}

}  // namespace

void Optimizer::State::add(const std::vector<Variable>& more, const GroupOptions& options) {
  for (const Variable& parameter : more) {
    autograd::Access::parameter_node(parameter);  // Throws for anything else.
    const auto [place, is_new] = position_of_value.try_emplace(&parameter.value(), parameters.size());
    if (is_new) parameters.push_back(parameter);
    slots.resize(parameters.size());
    slots[place->second].group = options;
  }
}

bool Optimizer::State::updates_every_row(const OptimizerSlot& slot) const {
  return !lazy && (rule.moves_idle_rows || slot.group.weight_decay.value_or(weight_decay) != 0);
}

UpdateResult Optimizer::State::step(const UpdateOptions& options,
                                    const std::function<void(std::span<PlannedUpdate>)>& revise) {
  std::vector<double> squares(options.squared_norms.begin(), options.squared_norms.end());
  if (squares.empty()) squares = squared_gradient_norms(parameters);
  require(squares.size() == parameters.size(), "step: {} norms were given for {} parameters", squares.size(),
          parameters.size());
  const double norm =
      std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0)) * std::abs(options.gradient_scale);
  const UpdateResult result{std::isfinite(norm), norm};
  if (!result.applied) return result;

  const double rate = scheduled_rate();
  require(std::isfinite(rate), "the schedule gives the learning rate {} after {} updates", rate, steps);
  const double scale = options.gradient_scale * factor_to_limit(norm, clipping.global_norm);
  std::vector<PlannedUpdate> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Variable& parameter = parameters[i];
    if (!has_gradient(parameter)) continue;
    require(!is_half(parameter.dtype()), "an optimizer needs float32 or float64 master weights, not {}; use Autocast",
            parameter.value());
    OptimizerSlot& slot = slots[i];
    rule::Preparation preparation{.scale = scale};
    if (clipping.norm > 0) preparation.scale *= factor_to_limit(std::sqrt(squares[i]) * std::abs(scale), clipping.norm);
    if (clipping.value > 0) preparation.limit = clipping.value;
    updates.push_back({parameter, slot, rate * slot.group.learning_rate_factor,
                       slot.group.weight_decay.value_or(weight_decay), preparation});
  }
  revise(updates);
  for (const PlannedUpdate& update : updates) ++update.slot.steps;
  apply(updates);
  ++steps;
  return result;
}

UpdateResult Optimizer::step(const UpdateOptions& options) const {
  for (OptimizerSlot& slot : state_->slots) {
    require(!slot.residual && (!slot.share || slot.state.empty()),
            "step: a DataParallel has spread this optimizer's state over the ranks; commit its steps, or turn its "
            "options sharded_update and compression off");
    slot.share.reset();
  }
  const UpdateResult result = state_->step(options, [](std::span<PlannedUpdate>) {});
  state_->skipped_in_a_row = result.applied || options.skip_overflow ? 0 : state_->skipped_in_a_row + 1;
  if (state_->skipped_in_a_row >= most_non_finite_steps) fail_diverged(*state_);
  return result;
}

void Optimizer::zero_grad() const {
  for (const Variable& parameter : state_->parameters) parameter.clear_gradient();
}

void Optimizer::add_group(const std::vector<Variable>& parameters, const GroupOptions& options) const {
  state_->add(parameters, options);
}

const std::vector<Variable>& Optimizer::parameters() const { return state_->parameters; }

double Optimizer::learning_rate() const { return state_->scheduled_rate(); }

void Optimizer::set_learning_rate(double rate) const {
  require(rate >= 0 && std::isfinite(rate), "the learning rate must be finite and not negative, not {}", rate);
  state_->learning_rate = rate;
}

void Optimizer::set_schedule(Schedule schedule) const { state_->schedule = std::move(schedule); }

const Clipping& Optimizer::clipping() const { return state_->clipping; }

void Optimizer::set_clipping(const Clipping& clipping) const {
  for (const double limit : {clipping.global_norm, clipping.norm, clipping.value}) {
    require(limit >= 0, "a clipping limit must be positive, or 0 for none, not {}", limit);
  }
  state_->clipping = clipping;
}

int64_t Optimizer::steps() const { return state_->steps; }

}  // namespace paddle_dp
