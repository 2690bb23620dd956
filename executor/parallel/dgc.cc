#include "executor/parallel/dgc.h"

#include <paddle_dp/collectives.h>

#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/select.h"

namespace paddle_dp {
namespace {

Tensor as_column(const Tensor& tensor) { return tensor.reshape({tensor.numel(), 1}); }

// The entries of `sparse` whose rows lie from `first` on, and before `last`, numbered from there. Its rows ascend.
SelectedRows rows_between(const SelectedRows& sparse, std::span<const int64_t> rows, int64_t first, int64_t last) {
  const auto place_of = [&](int64_t row) { return std::ranges::lower_bound(rows, row) - rows.begin(); };
  const int64_t count = place_of(last) - place_of(first);
  const Tensor own = Tensor::empty({count}, int64, sparse.rows.device());
  launch(Map<fn::Affine>{{.offset = static_cast<double>(-first)}, {sparse.rows.slice(0, place_of(first), count)}, own});
  return {own, sparse.value.slice(0, place_of(first), count), last - first};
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

double Dgc::sparsity_at(int64_t step) const {
  const int64_t stages = std::ssize(options_.sparsity);
  const int64_t since = step - options_.begin_step;
  return options_.sparsity[since < options_.ramp_steps ? since * stages / options_.ramp_steps : stages - 1];
}

void Dgc::begin(std::span<PlannedUpdate> updates, int ranks, int64_t step) {
  taken_.clear();
  for (PlannedUpdate& update : updates) {
    if (!takes(update.parameter, step)) continue;
    update.preparation.scale *= ranks;  // The rank's term of the mean stands in for all of it.
    const Tensor weight = update.parameter.value().reshape({-1});
    Tensor& residual = update.slot.residual;
    if (!residual) residual = Tensor::zeros(weight.shape(), float32, weight.device());
    const int64_t to_send = std::llround(static_cast<double>(weight.numel()) * (1 - sparsity_at(step)));
    taken_.push_back({weight, weight.clone(), &update.slot, std::max<int64_t>(to_send, 1)});
  }
}

void Dgc::finish(const Communicator& world, const OptimizerRule& rule) {
  if (taken_.empty()) return;
  int64_t length = 0;
  for (const Taken& taken : taken_) length += taken.to_send;
  // The parameters stand one after another, in a table of one column.
  SelectedRows sent{Tensor::empty({length}, int64, world.device()),
                    Tensor::empty({length, 1}, float32, world.device())};
  int64_t first = 0;
  for (const Taken& taken : taken_) {
    const Tensor& residual = taken.slot->residual;
    launch(Map<fn::Subtract>{{}, {taken.weight, taken.before}, taken.weight});
    launch(Map<fn::Add>{{}, {residual, taken.weight}, residual});
    taken.weight.copy_from(taken.before);

    const Tensor rows = sent.rows.slice(0, first, taken.to_send);
    launch(SelectLargest{residual, rows});
    launch(GatherRows{as_column(residual), rows, sent.value.slice(0, first, taken.to_send)});
    const Tensor zeros = Tensor::zeros({taken.to_send, 1}, float32, world.device());
    launch(ScatterRows{zeros, rows, as_column(residual)});
    // Momentum that went on pushing an element after it is sent would be stale.
    if (rule.has_momentum) launch(ScatterRows{zeros, rows, as_column(taken.slot->state[0])});
    launch(Map<fn::Affine>{{.offset = static_cast<double>(sent.height)}, {rows}, rows});
    first += taken.to_send;
    sent.height += taken.weight.numel();
  }

  const SelectedRows changes = all_reduce(world, sent, ReduceOp::mean);
  const std::vector<int64_t> rows = changes.rows.to_vector<int64_t>();
  Update<rule::Sgd> additions;  // With a rate of -1.
  first = 0;
  for (const Taken& taken : std::exchange(taken_, {})) {
    const SelectedRows own = rows_between(changes, rows, first, first + taken.weight.numel());
    additions.targets.push_back(
        {.rule = {-1}, .weight = as_column(taken.weight), .gradient = own.value, .rows = own.rows});
    first += own.height;
  }
  launch(additions);
}

void end_compression(const Communicator& world, const Variable& parameter, OptimizerSlot& slot) {
  const Tensor held_back = std::exchange(slot.residual, {}).reshape(parameter.shape());
  all_reduce(world, held_back, ReduceOp::mean);
  launch(Map<fn::Add>{{}, {parameter.value(), held_back}, parameter.value()});
  for (const Tensor& state : slot.state) all_reduce(world, state, ReduceOp::mean);
}

}  // namespace paddle_dp
