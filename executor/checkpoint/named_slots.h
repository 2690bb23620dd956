#pragma once

#include "imperative/optim/optimizer_state.h"

namespace paddle_dp {

class Replica;

/// Starts the names of the parameters that the optimizer has and the model lacks.
inline constexpr std::string_view unnamed_prefix = "#";
/// Under DGC, each rank's residual and its own optimizer state are stored under this prefix, with a row for each rank.
inline constexpr const char* dgc_prefix = "dgc_";
inline constexpr const char* residual_name = "residual";

/// A parameter of the optimizer, under its name in a checkpoint.
struct NamedSlot {
  std::string name;
  const Variable& parameter;
  OptimizerSlot& slot;

  std::string key_of(const std::string& state_name) const { return name + '.' + state_name; }
  std::string dgc_key_of(const std::string& state_name) const { return key_of(dgc_prefix + state_name); }
};

/// In the optimizer's order.
std::vector<NamedSlot> named_slots(const Replica& replica);

}  // namespace paddle_dp
