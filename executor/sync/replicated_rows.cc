// A sparse table's gradient is all-reduced as rows, and every rank updates the whole table.
#include "executor/sync/strategies.h"
#include "executor/sync/unbucketed_sync.h"

namespace paddle_dp {
namespace {

class ReplicatedRows : public UnbucketedSync {
 public:
  using UnbucketedSync::UnbucketedSync;

  void reduce(bool /*whole*/) override { sum_gradients(Rows::all); }
};

}  // namespace

constinit const Strategy replicated_rows_strategy = Strategy::of<ReplicatedRows>("replicated rows");

}  // namespace paddle_dp
