#pragma once

#include <optional>

#include <paddle_dp/device.h>
#include <paddle_dp/error.h>

namespace paddle_dp {

/// The library of a card's driver, `libcuda.so.1` or `libxpurt.so`, which stays loaded. It lets a process ask for the
/// cards without the toolkit, and without opening one. Failures are thrown as `DeviceError`.
class VendorLibrary {
 public:
  static const char* file_name(DeviceKind kind);

  /// Returns nothing if this host has no such library. One that is there but cannot be loaded is a failure.
  static std::optional<VendorLibrary> find(DeviceKind kind);

  /// Starts the driver, and returns how many cards it shows to this process. "No device" is 0, and not a failure.
  int count_cards() const;

  /// Calls a function that returns 0 for success.
  template <class... Args>
  void call(const char* function, Args... args) const {
    check(function, try_call(function, args...));
  }

 private:
  VendorLibrary(DeviceKind kind, void* handle) : kind_(kind), handle_(handle) {}

  template <class... Args>
  int try_call(const char* function, Args... args) const {
    return reinterpret_cast<int (*)(Args...)>(address_of(function))(args...);
  }
  void* address_of(const char* function) const;
  void check(const char* function, int result) const;

  DeviceKind kind_;
  void* handle_;
};

}  // namespace paddle_dp
