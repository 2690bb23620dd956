#pragma once

#include <paddle_dp/data_parallel.h>

#include "imperative/optim/optimizer_state.h"

namespace paddle_dp {

/// Deep Gradient Compression (Lin and others, 2018), with its momentum correction carried over to every optimizer.
/// Each rank runs the optimizer on its own gradient, with state of its own, and adds the change that results to a
/// residual. It sends only the residual's largest elements, and the weights move by the sum of what all ranks send.
class Dgc {
 public:
  explicit Dgc(DgcOptions options);

  /// Whether the parameter is compressed in that step.
  bool takes(const Variable& parameter, int64_t step) const;
  /// Before the optimizer applies `updates`: prepares those that it takes.
  void begin(std::span<PlannedUpdate> updates, int ranks, int64_t step);
  /// Collective, afterwards: replaces the changes that this rank has made by those that all send.
  void finish(const Communicator& world, const OptimizerRule& rule);

 private:
  struct Taken {
    Tensor weight, before;
    OptimizerSlot* slot;
    int64_t to_send;
  };

  double sparsity_at(int64_t step) const;

  DgcOptions options_;
  std::vector<Taken> taken_;
};

/// Collective, for a parameter with a residual: applies what the ranks have held back, and gives all their mean state.
void end_compression(const Communicator& world, const Variable& parameter, OptimizerSlot& slot);

}  // namespace paddle_dp
