#include "launcher/plan/hardware.h"

#include <dlfcn.h>

#include <array>
#include <memory>

#include <fmt/format.h>
#include <hwloc.h>
#include <hwloc/linux.h>

#include "launcher/plan/words.h"
#include "runtime/base/check.h"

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

// A vendor's library, which stays loaded. Its functions return 0 for success.
class VendorLibrary {
 public:
  explicit VendorLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY)) {
    if (handle_ == nullptr) fail<DeviceError>("{}", dlerror());
  }

  template <class... Args>
  int try_call(const char* function, Args... args) const {
    void* address = dlsym(handle_, function);
    if (address == nullptr) fail<DeviceError>("{}", dlerror());
    return reinterpret_cast<int (*)(Args...)>(address)(args...);
  }

  template <class... Args>
  void call(const char* function, Args... args) const {
    const int result = try_call(function, args...);
    require<DeviceError>(result == 0, "{} failed with error {}", function, result);
  }

 private:
  void* handle_;
};

// CUDA's own numbering is wanted, which NVML does not give.
std::vector<Card> probe_gpus() {
  const VendorLibrary cuda("libcuda.so.1");
  constexpr int no_device = 100;
  const int started = cuda.try_call("cuInit", 0U);
  if (started == no_device) return {};
  require<DeviceError>(started == 0, "cuInit failed with error {}", started);
  int count = 0;
  cuda.call("cuDeviceGetCount", &count);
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

std::vector<Card> probe_xpus() {
  int count = 0;
  VendorLibrary("libxpurt.so").call("xpu_device_count", &count);
  return std::vector<Card>(count);
}

Driver ask_driver(std::vector<Card> (*probe)()) {
  try {
    return {.cards = probe()};
  } catch (const DeviceError& error) {
    return {.absence = error.what()};
  }
}

}  // namespace

Hardware probe_hardware() { return {probe_cores(), ask_driver(probe_gpus), ask_driver(probe_xpus)}; }

}  // namespace paddle_dp::launcher
