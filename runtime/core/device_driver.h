#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>

#include <paddle_dp/device.h>

namespace paddle_dp {

enum class CopyDirection { to_device, to_host, within_device };

/// What the runtime needs from one kind of device. Any thread may call; failures are thrown as `DeviceError`.
class DeviceDriver {
 public:
  virtual ~DeviceDriver() = default;

  /// The cards that this process can see.
  virtual int visible_cards() { return 0; }
  /// Makes the card the calling thread's. The other calls do this themselves.
  virtual void open(int /*index*/) {}
  virtual std::string describe(int /*index*/) { return "the host's processors"; }
  /// The bytes that `allocate` could still give, if the device tells.
  virtual std::optional<int64_t> free_bytes(int /*index*/) { return std::nullopt; }
  /// Says that queued work will give wrong results: the wait that is under way, or else the next one, throws `error`.
  virtual void spoil(const std::exception_ptr& /*error*/) {}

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

  /// As in `Graph`. The other two are called only if this is true.
  virtual bool has_graphs() const { return false; }
  virtual std::shared_ptr<void> capture_graph(const Stream& /*stream*/, const std::function<void()>& /*queue_work*/) {
    return nullptr;
  }
  virtual void launch_graph(void* /*graph*/, const Stream& /*stream*/) {}
};

/// Makes `driver` that of its kind, in place of the one that a module would give. It is never destroyed.
void register_driver(DeviceKind kind, DeviceDriver& driver);

/// Loads the module of `kind` if it has no driver yet. Throws `DeviceError`, saying what is missing, if that fails.
DeviceDriver& driver_of(DeviceKind kind);

/// The library of a card's vendor, as `dlopen` gives it. Throws `DeviceError` if this host has none.
void* vendor_library(DeviceKind kind);

/// Makes `card` the one of its kind that this process uses. Throws `DeviceError` if another one is.
void claim_card(Device card);
/// The card that has been claimed, or else the first.
Device claimed_card(DeviceKind kind);

/// Such as "rank 3 on gpu:1": how the message of a card's failure starts.
std::string rank_and_card(Device device);

}  // namespace paddle_dp

/// What the modules `cuda` and `xpu` export.
extern "C" paddle_dp::DeviceDriver* paddle_dp_device_driver();
