#include "runtime/base/vendor_library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr int cuda_no_device = 100;
constexpr int xpu_no_device = 703;

// The values of CUresult with which cuInit usually fails.
const char* meaning_of_cuda_error(int result) {
  switch (result) {
    case 34:
      return " (this libcuda is the toolkit's stub: take its folder out of LD_LIBRARY_PATH)";
    case 802:
      return " (the system is not ready: see whether nvidia-fabricmanager runs)";
    case 803:
    case 804:
      return " (libcuda does not match the kernel's driver, as after an update without a restart)";
    default:
      return " (see nvidia-smi)";
  }
}

}  // namespace

const char* VendorLibrary::file_name(DeviceKind kind) {
  return kind == DeviceKind::xpu ? "libxpurt.so" : "libcuda.so.1";
}

std::optional<VendorLibrary> VendorLibrary::find(DeviceKind kind) {
  if (void* handle = dlopen(file_name(kind), RTLD_LAZY)) return VendorLibrary(kind, handle);
  // The loader starts its message with the bare name only if it found no such file. A damaged file is named by its
  // path, and a missing dependency by its own name.
  const std::string cause = dlerror();
  require<DeviceError>(cause.starts_with(fmt::format("{}:", file_name(kind))), "{} cannot be loaded: {}",
                       file_name(kind), cause);
  return std::nullopt;
}

int VendorLibrary::count_cards() const {
  int count = 0;
  if (kind_ == DeviceKind::xpu) {
    const int result = try_call("xpu_device_count", &count);
    if (std::abs(result) == xpu_no_device) return 0;
    check("xpu_device_count", result);
    return count;
  }
  const int result = try_call("cuInit", 0U);
  if (result == cuda_no_device) return 0;
  check("cuInit", result);
  call("cuDeviceGetCount", &count);
  return count;
}

void* VendorLibrary::address_of(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) fail<DeviceError>("{}", dlerror());
  return address;
}

void VendorLibrary::check(const char* function, int result) const {
  require<DeviceError>(result == 0, "{} failed with error {}{}", function, result,
                       kind_ == DeviceKind::gpu ? meaning_of_cuda_error(result) : "");
}

}  // namespace paddle_dp
