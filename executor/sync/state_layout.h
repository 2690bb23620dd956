#pragma once

#include <span>

#include "executor/state/state_tensors.h"
#include "executor/sync/synced_parameter.h"

// How a parameter's optimizer state is divided among the ranks. The optimizer stores the tensors together with their
// layout, so that they outlast a change of plan, and pass from one `DataParallel` to the next. Each function here does
// nothing for a parameter without an optimizer.
namespace paddle_dp {

/// What the executor keeps in `ParameterState::layout`.
struct StateLayout {
  static StateLayout of(const ParameterState& state);

  TensorSlice slice{};
  /// Under DGC, the changes to the weights that this rank has not sent, as a vector. The state is then whole, but
  /// differs from rank to rank.
  Tensor residual{};
};

/// Collective: leaves each rank with the state of each member's `slice`.
void move_state_to_slices(const Communicator& world, std::span<SyncedParameter* const> members);

/// Collective, if the parameter has a residual: applies what the ranks have held back, and gives all their mean state.
void end_compression(const Communicator& world, const SyncedParameter& parameter);

/// As `ParameterSync::list_state` and `load_state`, for one parameter.
void list_optimizer_state(const Communicator& world, const SyncedParameter& parameter, StateTensors& tensors);
void load_optimizer_state(const Communicator& world, const SyncedParameter& parameter, const StoredTensors& stored,
                          Receivers& receivers);

}  // namespace paddle_dp
