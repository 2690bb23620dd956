#pragma once

#include <paddle_dp/data_parallel.h>

#include "imperative/optim/optimizer_state.h"

namespace paddle_dp {

/// Deep Gradient Compression (Lin and others, 2018). Each rank adds its gradient to a residual, sends only the
/// residual's largest elements, and keeps the rest for later. A `Momentum` optimizer's momentum is applied before
/// that, to a velocity of the rank's own, which is cleared where an element is sent.
class Dgc {
 public:
  /// What a rank has not sent of one parameter's gradients, as vectors. Without momentum there is no velocity.
  struct Unsent {
    Tensor residual, velocity;
  };

  explicit Dgc(DgcOptions options);

  /// Whether the parameter's gradient is compressed in that step.
  bool takes(const Variable& parameter, int64_t step) const;
  /// Collective. Replaces this rank's own gradient by the sum of what all send, in each of the `updates` that it takes.
  void exchange(const Communicator& world, std::span<PlannedUpdate> updates, const OptimizerRule& rule, int64_t step);

  /// By the address of a parameter's value.
  std::unordered_map<const Tensor*, Unsent> unsent;

 private:
  const Unsent& accumulate(const PlannedUpdate& update, const OptimizerRule& rule, int ranks);
  int64_t elements_to_send(const Variable& parameter, int64_t step) const;

  DgcOptions options_;
};

}  // namespace paddle_dp
