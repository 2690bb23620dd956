#pragma once

#include "imperative/optim/optimizer_state.h"

namespace paddle_dp {

class Replica;

/// Starts the names of the parameters that the optimizer has and the model lacks.
inline constexpr std::string_view unnamed_prefix = "#";
/// The state that DGC has held back, with a row for each rank.
inline constexpr const char* residual_name = "dgc_residual";
inline constexpr const char* velocity_name = "dgc_velocity";

/// A parameter of the optimizer, under its name in a checkpoint.
struct NamedSlot {
  std::string name;
  const Variable& parameter;
  OptimizerSlot& slot;

  std::string key_of(const std::string& state_name) const { return name + '.' + state_name; }
};

/// In the optimizer's order.
std::vector<NamedSlot> named_slots(const Replica& replica);

}  // namespace paddle_dp
