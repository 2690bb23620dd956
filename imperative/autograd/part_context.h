#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <paddle_dp/variable.h>

namespace paddle_dp {

/// What layers may know of the part of a training step that they run in. The executor provides it; without one, a
/// layer acts on its own.
struct PartContext {
  /// Differs from step to step. Random layers mix it into their keys.
  uint64_t step = 0;
  /// int64[samples], if the samples are known.
  Tensor sample_ids;
  /// The keys of the random layers that have run in this part, once for each call.
  std::vector<uint64_t> random_calls;
  /// If set: collective, sums a tensor over the ranks in place. `layer` is a parameter of the caller, so that ranks in
  /// different layers get an error.
  std::function<void(const Tensor& values, const Variable& layer)> sum_across_ranks;
  /// If set: takes a change to a layer's state, to make when the step is applied, or never.
  std::function<void(std::function<void()>)> defer;

  /// This thread's, or null. The pointer may be assigned.
  static PartContext*& current();
};

/// Makes a context the thread's own for a while.
class PartScope {
 public:
  explicit PartScope(PartContext& context) : outer_(std::exchange(PartContext::current(), &context)) {}
  ~PartScope() { PartContext::current() = outer_; }
  PartScope(const PartScope&) = delete;
  PartScope& operator=(const PartScope&) = delete;

 private:
  PartContext* outer_;
};

}  // namespace paddle_dp
