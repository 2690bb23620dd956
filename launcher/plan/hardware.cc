#include "launcher/plan/hardware.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <memory>

#include <fmt/format.h>
#include <hwloc.h>
#include <hwloc/linux.h>

#include "launcher/plan/words.h"
#include "runtime/base/check.h"
#include "runtime/base/vendor_library.h"

namespace paddle_dp::launcher {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap new_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

Cpus cpus_in(hwloc_const_bitmap_t bitmap) {
  Cpus cpus;
  for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0; cpu = hwloc_bitmap_next(bitmap, cpu)) cpus.push_back(cpu);
  return cpus;
}

std::vector<Cpus> probe_cores() {
  // hwloc's plug-ins find displays and OpenCL devices, and loading them would double the launcher's start-up.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) != 0) fail_with_errno("cannot find this host's cores");
  const Bitmap allowed = new_bitmap();
  hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD);

  std::vector<Cpus> cores;
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  const Bitmap usable = new_bitmap();
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr; core = core->next_cousin) {
    hwloc_bitmap_and(usable.get(), core->cpuset, allowed.get());
    if (hwloc_bitmap_iszero(usable.get()) == 0) cores.push_back(cpus_in(usable.get()));
  }
  return cores;
}

Cpus cpus_near(const std::string& pci_address) {
  const std::string path = fmt::format("/sys/bus/pci/devices/{}/local_cpus", lower_case(pci_address));
  const Bitmap near = new_bitmap();
  return hwloc_linux_read_path_as_cpumask(path.c_str(), near.get()) == 0 ? cpus_in(near.get()) : Cpus{};
}

// CUDA's own numbering is wanted, which NVML does not give.
std::vector<Card> probe_gpus(const VendorLibrary& cuda) {
  const int count = cuda.count_cards();
  std::vector<Card> cards;
  for (int position = 0; position < count; ++position) {
    int device = 0;
    cuda.call("cuDeviceGet", &device, position);
    std::array<unsigned char, 16> bytes{};
    cuda.call("cuDeviceGetUuid", bytes.data(), device);
    std::string uuid = fmt::format("GPU-{:02x}", fmt::join(bytes, ""));
    for (const size_t dash : {12, 17, 22, 27}) uuid.insert(dash, "-");
    std::array<char, 32> pci_address{};
    cuda.call("cuDeviceGetPCIBusId", pci_address.data(), static_cast<int>(pci_address.size()), device);
    cards.push_back({uuid, cpus_near(pci_address.data())});
  }
  return cards;
}

Driver ask_driver(DeviceKind kind) try {
  const std::optional<VendorLibrary> library = VendorLibrary::find(kind);
  if (!library) return {.absence = fmt::format("{} is not installed", VendorLibrary::file_name(kind))};
  return {.cards = kind == DeviceKind::gpu ? probe_gpus(*library) : std::vector<Card>(library->count_cards())};
} catch (const DeviceError& error) {
  return {.absence = error.what(), .is_broken = true};
}

}  // namespace

bool is_bound_by_parent() {
  cpu_set_t own;
  cpu_set_t parents;
  return sched_getaffinity(0, sizeof own, &own) == 0 && sched_getaffinity(getppid(), sizeof parents, &parents) == 0 &&
         CPU_COUNT(&own) < CPU_COUNT(&parents);
}

Hardware probe_hardware() {
  return {probe_cores(), ask_driver(DeviceKind::gpu), ask_driver(DeviceKind::xpu), cgroup_limits(),
          is_bound_by_parent()};
}

}  // namespace paddle_dp::launcher
