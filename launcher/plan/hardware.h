#pragma once

#include <string>
#include <vector>

#include <paddle_dp/device.h>

#include "runtime/base/cgroup.h"

namespace paddle_dp::launcher {

/// Logical CPUs by the system's numbers, ascending.
using Cpus = std::vector<int>;

struct Card {
  /// Such as "GPU-8f6d..."; empty for an XPU.
  std::string uuid;
  /// The CPUs of its NUMA node; empty if unknown.
  Cpus near_cpus;
};

/// The cards that a vendor's driver shows to this process, in the driver's order.
struct Driver {
  std::vector<Card> cards;
  /// Why there is no driver to ask; empty if there is one.
  std::string absence;
  /// Whether one is installed, and `absence` says how it failed.
  bool is_broken = false;
};

struct Hardware {
  /// The physical cores that this process may run on, neighbours together.
  std::vector<Cpus> cores;
  Driver gpus;
  Driver xpus;
  CgroupLimits limits;
  bool is_bound_by_parent = false;

  /// How many of the `cores` the cgroup's quota keeps busy.
  int usable_cores() const { return limits.usable_cores(static_cast<int>(cores.size())); }
  const Driver& driver(DeviceKind kind) const { return kind == DeviceKind::xpu ? xpus : gpus; }
};

/// Whether this process may run on fewer CPUs than its parent.
bool is_bound_by_parent();

/// Asks hwloc, and the vendors' libraries if they are installed. No card is opened.
Hardware probe_hardware();

}  // namespace paddle_dp::launcher
