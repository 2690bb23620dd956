#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// Containers and schedulers limit a process through its control group (cgroup), while the system goes on reporting all
// of the host's cores and memory. All processes of a container share its limits.
namespace paddle_dp {

struct CgroupLimits {
  /// The quota of CPU time, in cores.
  std::optional<double> cores;
  std::optional<int64_t> memory_bytes;

  /// How many of `visible` cores can be kept busy without being throttled; at least one.
  int usable_cores(int visible) const;
};

/// The tightest limits of this process's cgroup and of those above it, in version 1 or 2. `root` is where `proc` and
/// `sys` are found. What cannot be read counts as no limit.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// This process's limits, as they were at the first call.
const CgroupLimits& cgroup_limits();

/// The most memory that this process could get: the host's or its cgroup's, whichever is less, and the swap space.
int64_t memory_capacity();

/// How much more this process can take now without swapping, being killed or being refused: the least of what the host,
/// its cgroups and its own limits leave. Cached files count as free. `root` is as above.
int64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace paddle_dp
