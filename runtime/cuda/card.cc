#include "runtime/cuda/card.h"

#include <paddle_dp/tensor_cores.h>

#include "runtime/base/check.h"
#include "runtime/base/status_page.h"
#include "runtime/core/device_driver.h"
#include "runtime/kernels/gpu_abilities.h"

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

[[maybe_unused]] const bool tells_architecture = (gpu_abilities().architecture = architecture_of, true);

}  // namespace

void use_card(int index) {
  claim_card({DeviceKind::gpu, index});
  // The host program may have changed the thread's device, so this is not remembered.
  PADDLE_DP_CUDA(cudaSetDevice, index);
}

Device own_card() { return claimed_card(DeviceKind::gpu); }

int architecture_of(int index) {
  use_card(index);
  static const int architecture = [&] {
    int major = 0;
    int minor = 0;
    PADDLE_DP_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, index);
    PADDLE_DP_CUDA(cudaDeviceGetAttribute, &minor, cudaDevAttrComputeCapabilityMinor, index);
    return major * 10 + minor;
  }();
  return architecture;
}

bool rounds_to_tf32(DType dtype) { return dtype == float32 && is_tf32_allowed() && has_bfloat16_cores(own_card()); }

void fail_in(std::string_view call, std::string_view cause) {
  fail<DeviceError>("{}: {} failed: {}", rank_and_card(own_card()), call, cause);
}

void check(cudaError_t result, std::string_view call) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Or CUB would report it again, as its own.
  // The others, such as a bad address, are as likely to be the program's fault.
  for (const cudaError_t of_hardware : {cudaErrorECCUncorrectable, cudaErrorNvlinkUncorrectable,
                                        cudaErrorDevicesUnavailable, cudaErrorSystemNotReady, cudaErrorUnknown}) {
    if (result == of_hardware) own_status_page().blames_card = true;
  }
  fail_in(call, fmt::format("{} ({}){}", cudaGetErrorString(result), cudaGetErrorName(result), advice_on(result)));
}

void log_plain_kernel(std::string_view primitive, std::string_view cause) {
  log_fallback(fmt::format("{} runs on a plain kernel", primitive), cause);
}

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string library_version_text(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace paddle_dp::cuda
