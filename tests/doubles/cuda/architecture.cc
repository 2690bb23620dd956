#include "tests/doubles/cuda/architecture.h"

#include <cstdlib>
#include <string>

#include <cuda_runtime_api.h>

int paddle_dp::doubles::simulated_architecture() {
  static const char* const setting = std::getenv("CARD_DOUBLE_SM");
  return setting != nullptr ? std::stoi(setting) : 75;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const int architecture = paddle_dp::doubles::simulated_architecture();
  if (attribute != cudaDevAttrComputeCapabilityMajor && attribute != cudaDevAttrComputeCapabilityMinor)
    return cudaErrorInvalidValue;
  return *value = attribute == cudaDevAttrComputeCapabilityMajor ? architecture / 10 : architecture % 10, cudaSuccess;
}
