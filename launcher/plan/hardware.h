#pragma once

#include <string>
#include <vector>

#include <paddle_dp/device.h>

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
};

struct Hardware {
  /// The physical cores that this process may run on, neighbours together.
  std::vector<Cpus> cores;
  Driver gpus;
  Driver xpus;

  const Driver& driver(DeviceKind kind) const { return kind == DeviceKind::xpu ? xpus : gpus; }
};

/// Asks hwloc, and the vendors' libraries if they are installed. No card is opened.
Hardware probe_hardware();

}  // namespace paddle_dp::launcher
