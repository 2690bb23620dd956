#include "runtime/kernels/gpu_abilities.h"

#include <atomic>
#include <mutex>
#include <set>

#include <paddle_dp/tensor_cores.h>

#include "runtime/base/log.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

std::atomic<bool> tf32_is_allowed = false;
std::atomic<int64_t> fallbacks_taken = 0;

}  // namespace

GpuAbilities& gpu_abilities() {
  static GpuAbilities abilities;
  return abilities;
}

void log_fallback(std::string_view path, std::string_view cause) {
  static std::mutex mutex;
  static auto& warned_of = *new std::set<std::string>;
  ++fallbacks_taken;
  const std::scoped_lock lock(mutex);
  if (!warned_of.emplace(path).second) return log_verbose(1, "{}: {}", path, cause);
  log_warning("{}, which is right but slow: {}. GLOG_v=1 shows each case", path, cause);
}

int64_t count_of_fallbacks() { return fallbacks_taken; }

bool has_bfloat16_cores(Device device) {
  if (device.kind != DeviceKind::gpu) return false;
  driver_of(device.kind);  // Loads the module.
  return gpu_abilities().architecture != nullptr && gpu_abilities().architecture(device.index) >= 80;
}

void allow_tf32(bool allowed) { tf32_is_allowed = allowed; }
bool is_tf32_allowed() { return tf32_is_allowed; }

}  // namespace paddle_dp
