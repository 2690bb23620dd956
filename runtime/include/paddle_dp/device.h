#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace paddle_dp {

enum class DeviceKind : uint8_t { cpu, gpu, xpu };
inline constexpr int device_kind_count = 3;

struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;  ///< A position among the visible cards.

  bool is_cpu() const { return kind == DeviceKind::cpu; }
  bool operator==(const Device&) const = default;
};

inline constexpr Device cpu{};

std::string_view to_string(DeviceKind kind);
/// Such as "cpu" or "gpu:1".
std::string to_string(Device device);

/// The device that this process should train on: of the `wanted` kind, or by default a card if there is one.
/// The card is the one that the launcher names, or else that of the local rank. A process uses one card only.
/// Throws `DeviceError` if the wanted kind or the launcher's card cannot be used, or if an installed driver fails.
Device choose_device(std::optional<DeviceKind> wanted = {});

/// One line on what the device is and on the versions of its libraries.
std::string describe(Device device);

class Stream;

/// A point in a stream's work. A default event has already happened.
class Event {
 public:
  Event() = default;

  bool has_happened() const;
  /// Blocks the calling thread until it has. Throws what a card has found since the last wait, such as a bad index.
  void synchronize() const;

 private:
  friend class Stream;
  DeviceKind kind_ = DeviceKind::cpu;
  std::shared_ptr<void> native_;
};

/// A shared handle to a queue of work that runs in order. The CPU's streams run work at once, on the calling thread.
class Stream {
 public:
  /// A new stream, independent of the others.
  explicit Stream(Device device);
  /// A stream that the caller owns and keeps alive, such as a `cudaStream_t`. Null is the driver's default stream.
  static Stream wrap(Device device, void* native) { return {device, {std::shared_ptr<void>(), native}}; }

  /// The stream that ops and copies use. Freed memory is reused in its order, so whoever uses a tensor on another
  /// stream holds that tensor until the work is done or this stream has been told to `wait` for it.
  static const Stream& compute(Device device);

  Device device() const { return device_; }
  /// The driver's own handle, such as a `cudaStream_t`.
  void* native() const { return native_.get(); }

  /// An event that happens when the work queued so far is done.
  Event record() const;
  /// Holds back work queued later until `event` has happened. Does not block the caller.
  void wait(const Event& event) const;
  void synchronize() const { record().synchronize(); }

 private:
  Stream(Device device, std::shared_ptr<void> native) : device_(device), native_(std::move(native)) {}

  Device device_;
  std::shared_ptr<void> native_;
};

/// Orders the library's work as if it were on a stream of the caller's: what is called while this exists comes after
/// that stream's earlier work, and before its later work. The host does not wait.
class OnStream {
 public:
  explicit OnStream(Stream own) : own_(std::move(own)) { Stream::compute(own_.device()).wait(own_.record()); }
  ~OnStream() noexcept(false) {
    if (std::uncaught_exceptions() == exceptions_) own_.wait(Stream::compute(own_.device()).record());
  }
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;

 private:
  Stream own_;
  int exceptions_ = std::uncaught_exceptions();
};

struct MemoryUse {
  int64_t live_bytes = 0;          ///< In tensors now.
  int64_t cached_bytes = 0;        ///< Freed, and kept for reuse.
  int64_t system_allocations = 0;  ///< How often the driver has been asked for memory.
};

MemoryUse memory_use(Device device);
/// Returns the cached memory to the system.
void empty_cache(Device device);

/// The threads that the calling thread's CPU kernels may use. The default is one for each core that the process may
/// run on, within its cgroup's quota of CPU time, or `OMP_NUM_THREADS`.
int cpu_threads();
void set_cpu_threads(int count);

}  // namespace paddle_dp
