#pragma once

#include <cstddef>
#include <memory>

#include <paddle_dp/device.h>

namespace paddle_dp {

enum class CopyDirection { to_device, to_host, within_device };

/// What the runtime needs from one kind of device. Any thread may call; failures are thrown as `DeviceError`.
class DeviceDriver {
 public:
  virtual ~DeviceDriver() = default;

  /// Memory aligned to at least 64 bytes, or null when there is not enough.
  virtual void* allocate(int index, size_t bytes) = 0;
  virtual void release(int index, void* memory) = 0;

  /// Ordered on `stream`. On return a host source may be reused, and a host destination holds the bytes.
  virtual void copy(void* destination, const void* source, size_t bytes, CopyDirection direction,
                    const Stream& stream) = 0;

  /// Handles destroy their object when the last copy goes. A device that runs work at once returns null ones.
  virtual std::shared_ptr<void> create_stream(int index) = 0;
  virtual std::shared_ptr<void> record_event(const Stream& stream) = 0;
  virtual void wait_for_event(const Stream& stream, void* event) = 0;
  virtual bool has_happened(void* event) = 0;
  virtual void synchronize(void* event) = 0;
};

/// Called by a device's own code when it is loaded. The driver is never destroyed.
void register_driver(DeviceKind kind, DeviceDriver& driver);

/// Throws `DeviceError` if this build has no driver for `kind`.
DeviceDriver& driver_of(DeviceKind kind);

}  // namespace paddle_dp
