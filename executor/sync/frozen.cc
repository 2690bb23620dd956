// A frozen parameter takes no part in a step. Its optimizer state stays as it was divided, and is still checkpointed.
#include "executor/sync/strategies.h"

namespace paddle_dp {
namespace {

class Frozen : public ParameterSync {
 public:
  using ParameterSync::ParameterSync;

  void reduce(bool /*whole*/) override {}
  void adopt_state() override {}
};

}  // namespace

constinit const Strategy frozen_strategy = Strategy::of<Frozen>("frozen");

}  // namespace paddle_dp
