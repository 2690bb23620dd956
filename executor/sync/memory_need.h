#pragma once

#include <paddle_dp/communicator.h>

#include "executor/sync/plan.h"

namespace paddle_dp {

/// The bytes that a plan takes on one rank's device. Memory that the ranks of a host share counts for each in equal
/// parts. It leaves out the program, its data, keyed tables and the allocator's slack.
struct MemoryNeed {
  static MemoryNeed of(const Plan& plan);
  int64_t total() const { return weights + gradients + optimizer_state + blocks + activations; }

  int64_t weights = 0, gradients = 0, optimizer_state = 0;
  /// The whole weights and gradients of the blocks that are in use or under way, and a 16-bit weight's wide copy.
  int64_t blocks = 0;
  int64_t activations = 0;
};

/// One sentence.
std::string to_string(const MemoryNeed& need);

/// Empty if the plan needs at most `capacity` bytes a rank. Otherwise it says so, and which options would fit.
std::string memory_refusal(const DataParallelOptions& options, const Plan& plan, int64_t capacity);

/// Collective: throws `DeviceError` on all ranks if the plan cannot fit a rank's card, or its share of the host.
void require_memory_for(const Communicator& world, const DataParallelOptions& options, const Plan& plan);

}  // namespace paddle_dp
