// Deep Gradient Compression (Lin and others, 2018), with its momentum correction carried over to every optimizer.
// Each rank runs the optimizer on its own gradient, with state of its own, and adds the change that results to a
// residual. It sends only the residual's largest elements, and the weights move by the mean of what the ranks send.
#include <paddle_dp/collectives.h>

#include "executor/sync/state_layout.h"
#include "executor/sync/strategies.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/select.h"
#include "runtime/kernels/update.h"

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

double sparsity_at(const DgcOptions& options, int64_t step) {
  const int64_t stages = std::ssize(options.sparsity);
  const int64_t since = step - options.begin_step;
  return options.sparsity[since < options.ramp_steps ? since * stages / options.ramp_steps : stages - 1];
}

class Dgc : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  // A program that asks for the whole gradient gets it, uncompressed, and each rank then takes that for its own.
  void reduce(bool whole) override {
    for (SyncedParameter* member : members()) {
      Tensor gradient = autograd::dense_gradient(member->take_gradient());
      if (!gradient) gradient = Tensor::zeros(member->variable.shape(), float32, world().device());
      if (whole) all_reduce(world(), gradient);
      member->step.sum = gradient;
      member->step.has_whole_sum = whole;
    }
  }

  WeightGradient begin_update(SyncedParameter& member, int64_t step) override {
    const Tensor weight = member.variable.value().reshape({-1});
    ParameterState state = member.optimizer->state_of(member.variable);
    if (!StateLayout::of(state).residual) {
      state.layout = StateLayout{.residual = Tensor::zeros(weight.shape(), float32, weight.device())};
      member.optimizer->set_state(member.variable, std::move(state));
    }
    const double sent_fraction = 1 - sparsity_at(*context().plan.dgc, step);
    updates_.push_back({&member, weight, weight.clone(),
                        std::max<int64_t>(std::llround(static_cast<double>(weight.numel()) * sent_fraction), 1)});
    const double factor = member.step.has_whole_sum ? 1 : world().size();  // A rank's term stands in for the whole sum.
    WeightGradient own = ParameterSync::begin_update(member, step);
    own.factor = factor;
    return own;
  }

  // Replaces the changes that this rank has made by those that all send.
  void publish() override {
    if (updates_.empty()) return;
    int64_t length = 0;
    for (const OwnUpdate& update : updates_) length += update.to_send;
    // The parameters stand one after another, in a table of one column.
    SelectedRows sent{Tensor::empty({length}, int64, world().device()),
                      Tensor::empty({length, 1}, float32, world().device())};
    int64_t first = 0;
    for (const OwnUpdate& update : updates_) {
      const Tensor rows = sent.rows.slice(0, first, update.to_send);
      select_changes(update, rows, sent.value.slice(0, first, update.to_send));
      launch(Map<fn::Affine>{{.offset = static_cast<double>(sent.height)}, {rows}, rows});
      first += update.to_send;
      sent.height += update.weight.numel();
    }
    add_to_weights(all_reduce(world(), sent, ReduceOp::mean));
  }

  void end_step() override { updates_.clear(); }

  void adopt_state() override { move_state_to_slices(world(), members()); }

 private:
  struct OwnUpdate {
    const SyncedParameter* member;
    Tensor weight, before;  // As vectors.
    int64_t to_send;
  };

  // Moves this rank's change from the weights to the residual, and then the residual's largest elements to `values`.
  static void select_changes(const OwnUpdate& update, const Tensor& rows, const Tensor& values) {
    const Optimizer& optimizer = *update.member->optimizer;
    const ParameterState state = optimizer.state_of(update.member->variable);
    const Tensor residual = StateLayout::of(state).residual;
    launch(Map<fn::Subtract>{{}, {update.weight, update.before}, update.weight});
    launch(Map<fn::Add>{{}, {residual, update.weight}, residual});
    update.weight.copy_from(update.before);

    launch(SelectLargest{residual, rows});
    launch(GatherRows{as_column(residual), rows, values});
    const Tensor zeros = Tensor::zeros(values.shape(), float32, values.device());
    launch(ScatterRows{zeros, rows, as_column(residual)});
    // Momentum that went on pushing an element after it is sent would be stale.
    if (optimizer.rule().has_momentum) launch(ScatterRows{zeros, rows, as_column(state.tensors[0])});
  }

  void add_to_weights(const SelectedRows& changes) const {
    const std::vector<int64_t> rows = changes.rows.to_vector<int64_t>();
    Update<rule::Sgd> additions;  // With a rate of -1.
    int64_t first = 0;
    for (const OwnUpdate& update : updates_) {
      const SelectedRows own = rows_between(changes, rows, first, first + update.weight.numel());
      additions.targets.push_back(
          {.rule = {-1}, .weight = as_column(update.weight), .gradient = own.value, .rows = own.rows});
      first += own.height;
    }
    launch(additions);
  }

  std::vector<OwnUpdate> updates_;
};

}  // namespace

constinit const Strategy dgc_strategy = Strategy::of<Dgc>("DGC");

}  // namespace paddle_dp
