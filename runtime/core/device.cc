#include <array>
#include <map>
#include <mutex>

#include <fmt/core.h>
#include <paddle_dp/device.h>

#include "runtime/core/device_driver.h"
#include "runtime/core/graph.h"

namespace paddle_dp {

std::string describe(Device device) { return driver_of(device.kind).describe(device.index); }

std::string_view to_string(DeviceKind kind) {
  constexpr std::array names{"cpu", "gpu", "xpu"};
  return names.at(static_cast<size_t>(kind));
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("{}:{}", to_string(device.kind), device.index);
}

bool Event::has_happened() const { return !native_ || driver_of(kind_).has_happened(native_.get()); }

void Event::synchronize() const {
  if (native_) driver_of(kind_).synchronize(native_.get());
}

Stream::Stream(Device device) : device_(device), native_(driver_of(device.kind).create_stream(device.index)) {}

const Stream& Stream::compute(Device device) {
  static const Stream host(cpu);
  if (device.is_cpu()) return host;
  if (const Stream* capturing = Graph::capturing_stream(device)) return *capturing;
  static std::mutex mutex;
  static auto& streams = *new std::map<std::pair<DeviceKind, int>, Stream>;  // Outlives every tensor.
  const std::scoped_lock lock(mutex);
  return streams.try_emplace({device.kind, device.index}, device).first->second;
}

Event Stream::record() const {
  Event event;
  event.kind_ = device_.kind;
  event.native_ = driver_of(device_.kind).record_event(*this);
  return event;
}

void Stream::wait(const Event& event) const {
  if (event.kind_ != device_.kind) return event.synchronize();
  if (event.native_) driver_of(device_.kind).wait_for_event(*this, event.native_.get());
}

}  // namespace paddle_dp
