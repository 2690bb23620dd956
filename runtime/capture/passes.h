#pragma once

#include "runtime/capture/recording.h"

// What turns a recording into something quick to replay, in the order of these declarations. None changes a result.
namespace paddle_dp::capture {

/// Runs, once and now, each kernel whose small results depend on constants alone, and keeps the results in its place.
void fold_constants(Recording& recording);

/// For a step on a card: makes all the host's kernels `first` nodes, and gathers all uploads into one, which is `first`
/// too. What remains can be a graph.
void hoist_host_work(Recording& recording, Device card);

/// Sorts the nodes into the order in which a replay runs them.
void sort_for_replay(Recording& recording);

/// Replaces each run of element-wise kernels on one shape by one kernel, which stores only what is used later.
void fuse_maps(Recording& recording);

/// Where the temporary buffers on one device lie in a block of memory. Those whose lifetimes do not meet may overlap.
struct MemoryPlan {
  static constexpr int64_t nowhere = -1;
  /// For each buffer.
  std::vector<int64_t> offsets;
  /// The buffers that `last` nodes use come first, and end here.
  int64_t result_bytes = 0;
  int64_t bytes = 0;
};
MemoryPlan plan_memory(const Recording& recording, Device device);

/// Rounds up to the alignment that the allocator gives on a card, on which libraries choose their kernels.
inline int64_t aligned(int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace paddle_dp::capture
