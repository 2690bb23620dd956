// Keyed tables. A step pulls the rows of its ids from their owners, and pushes their gradients back. Each owner then
// gives the optimizer a copy of just those rows and their state, as if that were the parameter, and stores the result.
#include <numeric>

#include <paddle_dp/ops.h>

#include "executor/state/agreement.h"
#include "executor/sync/strategies.h"
#include "executor/table/eviction.h"
#include "executor/table/row_pull.h"

namespace paddle_dp {
namespace {

class Keyed : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  void begin_step(std::span<const Batch> parts) override {
    end_step();
    const PullPurpose training = context().plan.groups > 0 ? PullPurpose::reproducible_training : PullPurpose::training;
    for (SyncedParameter* member : members()) {
      KeyedRows& rows = *member->variable.keyed_rows();
      // A table that is not trained here may be so by another model's step, which is open and has its rows.
      if (!member->control && !rows.pulls.empty()) continue;
      auto pull = std::make_unique<RowPull>(world(), rows, parts, member->control ? training : PullPurpose::reading);
      (member->control ? trained_ : read_).push_back({member, std::move(pull)});
    }
  }

  void end_group() override {
    for (InStep& table : trained_)
      table.gradient = autograd::add_gradients(table.gradient, table.member->take_gradient());
  }

  void reduce(bool whole) override {
    for (InStep& table : trained_) {
      Tensor sum = table.pull->push(std::exchange(table.gradient, {}));
      if (whole) {
        const Lengths lengths = number_of_each_rank(world(), sum.size(0));
        table.first_in_whole = std::accumulate(lengths.begin(), lengths.begin() + world().rank(), int64_t{0});
        sum = all_gather(world(), sum);
      }
      sum = sum.to(world().device());
      table.member->step.has_whole_sum = whole;
      table.member->step.sum =
          whole ? SelectedRows{arange(sum.size(0), sum.device()), sum, sum.size(0)} : Gradient(sum);
    }
  }

  WeightGradient begin_update(SyncedParameter& member, int64_t /*step*/) override {
    InStep& table = *std::ranges::find(trained_, &member, &InStep::member);
    for (const Tensor& vectors : table.pull->owned().values_and_state())
      table.updated.push_back(vectors.to(world().device()));
    const Tensor& values = table.updated[0];
    keep_state_in_optimizer(member, {table.updated.begin() + 1, table.updated.end()});
    const Tensor sum = autograd::dense_gradient(member.step.sum);
    return {member.variable, values,
            sum ? sum.slice(0, table.first_in_whole, values.size(0))
                : Tensor::zeros(values.shape(), float32, values.device())};
  }

  void publish() override {
    for (const InStep& table : trained_) {
      OwnedRows& owned = table.pull->owned();
      for (size_t i = 0; i < table.updated.size() && !world().device().is_cpu(); ++i)
        owned.values_and_state()[i].copy_from(table.updated[i]);
      owned.commit();
      keep_state_in_optimizer(*table.member, {});
      KeyedRows& rows = *table.member->variable.keyed_rows();
      keep_within_limit(world(), rows);
      rows.watch_memory();
    }
  }

  void end_step() override {
    trained_.clear();
    read_.clear();
  }

  // The state lies beside the rows, and checkpoints store it with them.
  void adopt_state() override {
    for (const SyncedParameter* member : members()) {
      if (!member->optimizer) continue;
      KeyedRows& rows = *member->variable.keyed_rows();
      const int64_t vectors = std::ssize(member->optimizer->rule().state);
      const bool is_new_optimizer = member->optimizer->state_of(member->variable).steps == 0;
      if (rows.store.state_vectors() == vectors && (!is_new_optimizer || vectors == 0)) continue;
      rows.store.reset_state(vectors);
      if (rows.undo_log) rows.undo_log->reset_state(vectors);
    }
  }
  void list_state(StateTensors& /*tensors*/) const override {}
  void load_state(const StoredTensors& /*stored*/, Receivers& /*receivers*/) override {}

 private:
  struct InStep {
    SyncedParameter* member;
    std::unique_ptr<RowPull> pull;
    Gradient gradient{};
    int64_t first_in_whole = 0;
    // What the optimizer works on, on the device: the values, and then the state.
    std::vector<Tensor> updated{};
  };

  static void keep_state_in_optimizer(const SyncedParameter& member, const std::vector<Tensor>& state) {
    const int64_t steps = member.optimizer->state_of(member.variable).steps;
    member.optimizer->set_state(member.variable, {steps, state, state.empty() ? std::any() : std::any(true)});
  }

  std::vector<InStep> trained_, read_;
};

}  // namespace

constinit const Strategy keyed_strategy = Strategy::of<Keyed>("keyed table");

}  // namespace paddle_dp
