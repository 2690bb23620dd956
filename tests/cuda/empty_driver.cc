// Stands in for libcuda.so.1 on a host that has a driver and no card. The real cuDNN needs one to compile kernels.

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

constexpr int no_device = 100;

int cuDeviceGetCount(int* count) { return *count = 0, no_device; }
int cuGetErrorString(int /*error*/, const char** text) { return *text = "no card", 0; }
int cuInit() { return no_device; }
int cuLibraryLoadData() { return no_device; }
int cuLibraryUnload() { return no_device; }
int cuLibraryGetKernel() { return no_device; }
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
