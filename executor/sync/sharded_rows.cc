// The sharded update of a sparse table. Each row has an owner, which gets the sum of that row's gradients, keeps its
// optimizer state, updates it, and sends it to all.
#include "executor/sync/row_owners.h"
#include "executor/sync/strategies.h"
#include "executor/sync/unbucketed_sync.h"

namespace paddle_dp {
namespace {

class ShardedRows : public UnbucketedSync {
 public:
  ShardedRows(const SyncContext& context, Members tables) : UnbucketedSync(context, std::move(tables)) {
    for (SyncedParameter* table : members()) table->slice = own_rows(world(), table->variable.size(0));
  }

  // An owner multiplies out the factors of its own rows only, which saves most of the work and of the traffic.
  void expect_last_backward() override { allow_factors(context().plan.groups == 0); }

  void reduce(bool whole) override { sum_gradients(whole ? Rows::all : Rows::own); }

  WeightGradient begin_update(SyncedParameter& table, int64_t step) override {
    updated_.push_back(&table);
    return ParameterSync::begin_update(table, step);
  }

  void publish() override {
    for (const SyncedParameter* table : updated_)
      publish_own_rows(world(), table->variable.value(), std::get<SelectedRows>(table->step.sum).rows);
  }

  void end_step() override {
    UnbucketedSync::end_step();
    allow_factors(false);
    updated_.clear();
  }

 private:
  void allow_factors(bool allowed) const {
    for (const SyncedParameter* table : members()) table->control->allow_factors(allowed);
  }

  Members updated_;
};

}  // namespace

constinit const Strategy sharded_rows_strategy = Strategy::of<ShardedRows>("sharded rows");

}  // namespace paddle_dp
