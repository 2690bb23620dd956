// Stands in for libcuda.so.1 under the real cuDNN, which loads the kernels that it has compiled even when it plans for
// a card that is not there. This driver has no cards, accepts any code, and lists the kernels that are asked for.
#include <cstdio>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

constexpr int no_device = 100;

int cuInit(unsigned /*flags*/) { return no_device; }
int cuDeviceGetCount(int* count) { return *count = 0, no_device; }
int cuGetErrorString(int /*error*/, const char** text) { return *text = "no card", 0; }
int cuLibraryLoadData(void** library) { return *library = library, 0; }
int cuLibraryUnload(void* /*library*/) { return 0; }
int cuLibraryGetKernel(void** kernel, void* library, const char* name) {
  std::printf("%s\n", name);
  return *kernel = library, 0;
}

// cuDNN looks these up, and does not call them while it plans.
int cuLinkCreate() { return no_device; }
int cuLinkAddData() { return no_device; }
int cuLinkComplete() { return no_device; }
int cuLinkDestroy() { return no_device; }
int cuLaunchKernel() { return no_device; }
int cuLaunchCooperativeKernel() { return no_device; }
int cuLaunchKernelEx() { return no_device; }
int cuDeviceGet() { return no_device; }
int cuLibraryLoadFromFile() { return no_device; }
int cuKernelSetAttribute() { return no_device; }
int cuKernelGetAttribute() { return no_device; }
int cuOccupancyMaxPotentialClusterSize() { return no_device; }
int cuGetErrorName() { return no_device; }
int cuCtxGetCurrent() { return no_device; }
int cuCtxGetLimit() { return no_device; }
int cuCtxPopCurrent() { return no_device; }
int cuCtxPushCurrent() { return no_device; }
int cuStreamGetCtx() { return no_device; }
int cuDriverGetVersion() { return no_device; }
}
// NOLINTEND(readability-identifier-naming)
