#pragma once

#include <functional>
#include <vector>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// What layers may know of the part of a training step that they run in. The executor provides it; without one, a
/// layer acts on its own.
struct PartContext {
  int64_t step = 0;
  /// int64[samples], on the batch's device.
  Tensor sample_ids;
  /// The keys of the random layers that have run in this part, once for each call.
  std::vector<uint64_t> random_calls;

  /// This thread's, or null. The pointer may be assigned.
  static PartContext*& current();
};

}  // namespace paddle_dp
