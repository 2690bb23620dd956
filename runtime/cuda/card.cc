#include "runtime/cuda/card.h"

#include <mutex>
#include <set>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp::cuda {
namespace {

std::string advice_on(cudaError_t error) {
  switch (error) {
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return fmt::format(". Install a driver for CUDA {} or later; nvidia-smi shows what this one supports",
                         cuda_version_text(CUDART_VERSION));
    case cudaErrorSystemDriverMismatch:
      return ". The driver has been updated since this host started: restart the host";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return ". Cards from sm_75 on are supported: build with -DCMAKE_CUDA_ARCHITECTURES=native on this host";
    case cudaErrorDevicesUnavailable:
      return ". Another process holds this card in exclusive mode: see nvidia-smi";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorLaunchFailure:
      return ". An earlier kernel is at fault: compute-sanitizer finds which";
    default:
      return "";
  }
}

}  // namespace

void use_card(int index) {
  claim_card({DeviceKind::gpu, index});
  // The host program may have changed the thread's device, so this is not remembered.
  PADDLE_DP_CUDA(cudaSetDevice, index);
}

Device own_card() { return claimed_card(DeviceKind::gpu); }

void fail_in(std::string_view call, std::string_view cause) {
  fail<DeviceError>("{}: {} failed: {}", rank_and_card(own_card()), call, cause);
}

void check(cudaError_t result, std::string_view call) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Or CUB would report it again, as its own.
  fail_in(call, fmt::format("{} ({}){}", cudaGetErrorString(result), cudaGetErrorName(result), advice_on(result)));
}

void log_plain_kernel(std::string_view primitive, std::string_view cause) {
  static std::mutex mutex;
  static auto& warned_of = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (!warned_of.emplace(primitive).second) return log_verbose(1, "{} runs on a plain kernel: {}", primitive, cause);
  log_warning("{} runs on a plain kernel, which is right but slow: {}. GLOG_v=1 shows each case", primitive, cause);
}

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string library_version_text(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace paddle_dp::cuda
