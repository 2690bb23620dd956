#pragma once

#include "executor/sync/parameter_sync.h"
#include "executor/sync/sum_tree.h"

namespace paddle_dp {

/// The base of the strategies that sum each member's gradient on its own, after backward. On each rank that gradient
/// may be sparse, dense or absent.
class UnbucketedSync : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  void end_group() override;
  void end_step() override;

 protected:
  /// Which rows of a sparse sum a rank needs. It may get all of them anyway.
  enum class Rows : uint8_t { all, own };

  /// Collective: sets each member's `step.sum`.
  void sum_gradients(Rows rows);

 private:
  void sum_in_any_order(SyncedParameter& member, GradientForm form, Rows rows) const;
  SelectedRows sum_in_tree(size_t member) const;

  // In a reproducible run: for each member, the sums of this rank's groups so far.
  std::vector<TreeSum<SelectedRows>> trees_;
  int64_t groups_done_ = 0;
};

}  // namespace paddle_dp
