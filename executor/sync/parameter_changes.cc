#include "executor/sync/parameter_changes.h"

#include "executor/sync/synced_parameter.h"

namespace paddle_dp {
namespace {

bool changes_by_rows(const SyncedParameter& parameter) {
  const Variable& variable = parameter.variable;
  if (variable.keyed_rows() != nullptr) return false;
  return !variable.requires_grad() ||
         (parameter.control && variable.is_sparse() && parameter.slice.kind != TensorSlice::Kind::elements &&
          !parameter.optimizer->updates_every_row(variable));
}

std::vector<uint64_t> versions_of_weight_and_state(const SyncedParameter& parameter) {
  std::vector<uint64_t> versions{parameter.variable.value().version()};
  if (!parameter.optimizer) return versions;
  for (const Tensor& tensor : parameter.optimizer->state_of(parameter.variable).tensors)
    versions.insert(versions.end(), {tensor.version(), reinterpret_cast<uintptr_t>(tensor.address())});
  return versions;
}

}  // namespace

ChangedRows* ParameterChanges::rows(const SyncedParameter& parameter) {
  if (!changes_by_rows(parameter)) return nullptr;
  std::vector<uint64_t> versions = versions_of_weight_and_state(parameter);
  if (versions != versions_) rows_.add_all();
  versions_ = std::move(versions);
  return &rows_;
}

void ParameterChanges::before_update(const SyncedParameter& parameter) {
  if (rows_.is_recording() && rows(parameter) == nullptr) rows_.add_all();
}

void ParameterChanges::after_update(const SyncedParameter& parameter) {
  if (!rows_.is_recording()) return;
  const auto* sum = std::get_if<SelectedRows>(&parameter.step.sum);
  if (sum == nullptr) return rows_.add_all();
  for (const int64_t row : sum->rows.to_vector<int64_t>()) rows_.add(row);
  versions_ = versions_of_weight_and_state(parameter);
}

}  // namespace paddle_dp
