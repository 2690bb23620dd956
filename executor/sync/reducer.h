#pragma once

#include <memory>

#include <paddle_dp/collectives.h>

#include "executor/sync/plan.h"

namespace paddle_dp {

/// The flat buffer that a `Reducer` sums.
struct ReducedBuffer {
  int64_t length = 0;
  DType dtype = float32;
  /// For a reduce-scatter, the length of each rank's slice. Empty for an all-reduce.
  Lengths slices{};
};

/// Sums one flat buffer of gradients over all sample groups and ranks. It decides how numbers are summed, and knows
/// nothing of parameters. A step calls its functions in this order.
class Reducer {
 public:
  virtual ~Reducer() = default;

  /// Where the current sample group's gradients go. It may be another tensor for each group.
  virtual Tensor input() = 0;
  /// Takes `input` as that group's gradients.
  virtual void end_group() {}
  /// Collective. With `in_background`, it returns before the sum is done.
  virtual void start(bool in_background) = 0;
  /// Collective. Returns the sums, which are valid in this rank's slice, or everywhere after an all-reduce.
  virtual Tensor finish() = 0;
  /// Gets ready for the next step. It first waits for whatever a dropped step has started.
  virtual void reset() = 0;
};

/// Collective: the reducer that the plan asks for.
std::unique_ptr<Reducer> make_reducer(const Communicator& world, const Plan& plan, const ReducedBuffer& buffer);

/// Collective: one that sums `groups` sample groups in the tree of `sum_tree.h`.
std::unique_ptr<Reducer> make_tree_reducer(const Communicator& world, int groups, const ReducedBuffer& buffer);

}  // namespace paddle_dp
