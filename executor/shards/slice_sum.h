#pragma once

#include "executor/shards/flat_weights.h"
#include "executor/sync/plan.h"

namespace paddle_dp {

/// Whose gradients a rank gives to a sum. Only a reproducible run looks at it.
struct GradientTerm {
  /// The sample group, or -1 from a rank that only stands in.
  int32_t group = -1;
  /// Whether the group will give no more.
  int32_t is_last = 0;
};

/// This rank's slice of the gradients of one flat buffer, summed over any number of rounds in a step. In a round, each
/// rank gives the gradients of one backward pass, which it can then free.
class SliceSum {
 public:
  /// The kind that the plan asks for.
  static std::unique_ptr<SliceSum> make(const FlatWeights& weights, const Plan& plan);
  virtual ~SliceSum() = default;

  /// Collective: starts a round. `gradients` stands for the whole buffer, and may be overwritten.
  virtual void add(const Tensor& gradients, GradientTerm term) = 0;
  /// Ends the round that has been started, if any.
  virtual void wait() {}
  /// Collective: the sum of the step's rounds. It stays valid until the next step's first.
  virtual Tensor finish() = 0;
  virtual void reset() = 0;
};

}  // namespace paddle_dp
