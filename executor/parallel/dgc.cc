#include "executor/parallel/dgc.h"

#include <paddle_dp/collectives.h>

#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/select.h"

namespace paddle_dp {
namespace {

// Moves the largest elements of the residual into `sent`, whose rows count from `offset`.
void take_largest(const Dgc::Unsent& unsent, const SelectedRows& sent, int64_t offset) {
  launch(SelectLargest{unsent.residual, sent.rows});
  launch(GatherRows{as_table(unsent.residual), sent.rows, sent.value});
  const Tensor zeros = Tensor::zeros(sent.value.shape(), float32, sent.value.device());
  for (const Tensor& kept : {unsent.residual, unsent.velocity}) {
    if (kept) launch(ScatterRows{zeros, sent.rows, as_table(kept)});
  }
  launch(Map<fn::Affine>{{.offset = static_cast<double>(offset)}, {sent.rows}, sent.rows});
}

}  // namespace

Dgc::Dgc(DgcOptions options) : options_(std::move(options)) {
  require(options_.begin_step >= 0 && options_.ramp_steps >= 0, "DGC cannot begin at step {} with a ramp of {} steps",
          options_.begin_step, options_.ramp_steps);
  require(!options_.sparsity.empty(), "DGC needs at least one sparsity");
  for (const double sparsity : options_.sparsity)
    require(sparsity >= 0 && sparsity < 1, "DGC's sparsity must be at least 0 and below 1, not {}", sparsity);
}

bool Dgc::takes(const Variable& parameter, int64_t step) const {
  return step >= options_.begin_step && parameter.dtype() == float32 && !autograd::Access::leaf(parameter).sparse &&
         parameter.value().numel() >= std::max<int64_t>(options_.fewest_elements, 1);
}

int64_t Dgc::elements_to_send(const Variable& parameter, int64_t step) const {
  const int64_t stages = std::ssize(options_.sparsity);
  const int64_t since = step - options_.begin_step;
  const double sparsity =
      options_.sparsity[since < options_.ramp_steps ? since * stages / options_.ramp_steps : stages - 1];
  return std::max<int64_t>(std::llround(static_cast<double>(parameter.value().numel()) * (1 - sparsity)), 1);
}

// Adding to the residual is an optimizer's update with a rate of -1.
const Dgc::Unsent& Dgc::accumulate(const PlannedUpdate& update, const OptimizerRule& rule, int ranks) {
  const Tensor& weight = update.parameter.value();
  const auto zeros = [&] { return Tensor::zeros({weight.numel()}, float32, weight.device()); };
  Unsent& own = unsent[&weight];
  if (!own.residual) own.residual = zeros();
  const Tensor gradient = update.parameter.grad().reshape({-1});
  if (rule.momentum == 0) {
    launch(Update<rule::Sgd>{{{{-1}, update.preparation, own.residual, {}, gradient}}});
    return own;
  }
  if (!own.velocity) {
    own.velocity = zeros();
    // The ranks take over the momentum that the optimizer has built up so far.
    for (const Tensor& so_far : update.slot.state)
      launch(Map<fn::Affine>{{1.0 / ranks}, {so_far.reshape({-1})}, own.velocity});
  }
  launch(Update<rule::Momentum>{
      {{{-1, rule.momentum, rule.nesterov}, update.preparation, own.residual, {own.velocity}, gradient}}});
  return own;
}

void Dgc::exchange(const Communicator& world, std::span<PlannedUpdate> updates, const OptimizerRule& rule,
                   int64_t step) {
  std::vector<PlannedUpdate*> taken;
  int64_t length = 0;
  int64_t height = 0;  // The parameters stand one after another, in a table of one column.
  for (PlannedUpdate& update : updates) {
    if (!takes(update.parameter, step)) continue;
    taken.push_back(&update);
    length += elements_to_send(update.parameter, step);
    height += update.parameter.value().numel();
  }
  if (taken.empty()) return;

  const SelectedRows sent{Tensor::empty({length}, int64, world.device()),
                          Tensor::empty({length, 1}, float32, world.device()), height};
  int64_t first = 0;
  int64_t offset = 0;
  for (const PlannedUpdate* update : taken) {
    const int64_t count = elements_to_send(update->parameter, step);
    take_largest(accumulate(*update, rule, world.size()),
                 {sent.rows.slice(0, first, count), sent.value.slice(0, first, count)}, offset);
    first += count;
    offset += update->parameter.value().numel();
  }

  const Tensor sums = to_dense(all_reduce(world, sent));
  offset = 0;
  for (PlannedUpdate* update : taken) {
    const Tensor& weight = update->parameter.value();
    autograd::Access::leaf(update->parameter).gradient = sums.slice(0, offset, weight.numel()).reshape(weight.shape());
    offset += weight.numel();
    update->preparation = {};
    update->has_momentum_in_it = true;
    update->weight_decay /= 1 - rule.momentum;  // What momentum would make of a steady penalty.
  }
}

}  // namespace paddle_dp
