#pragma once

#include "executor/state/changed_rows.h"

namespace paddle_dp {

struct SyncedParameter;

/// The rows in which a sparse or frozen parameter and its optimizer state have changed. A write by anything but the
/// update shows in the tensors' versions, and counts as a change of all.
class ParameterChanges {
 public:
  /// Null for any other parameter. The rows count within the parameter's `slice`.
  ChangedRows* rows(const SyncedParameter& parameter);

  void before_update(const SyncedParameter& parameter);
  void after_update(const SyncedParameter& parameter);

 private:
  ChangedRows rows_;
  std::vector<uint64_t> versions_;
};

}  // namespace paddle_dp
