// The calls of the CUDA runtime that the module makes. Any other is missing, and fails the link: above all those that
// block on a stream or use the default one.
#include <cstring>
#include <map>
#include <vector>

#include "runtime/core/device_driver.h"
#include "runtime/cuda/kernels/grid.cuh"
#include "tests/doubles/cuda/architecture.h"
#include "tests/doubles/simulated_card.h"

using namespace paddle_dp::doubles;

namespace {

// A program that has this library loaded uses it in place of the module `cuda`.
[[maybe_unused]] const bool stands_in = (register_driver(paddle_dp::DeviceKind::gpu, *paddle_dp_device_driver()), true);

struct PinnedMemory {
  std::mutex mutex;
  std::map<const std::byte*, size_t, std::greater<>> blocks;
};

PinnedMemory& pinned() {
  static auto& memory = *new PinnedMemory;
  return memory;
}

void demand_pinned(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(pinned().mutex);
  const auto block = pinned().blocks.lower_bound(first);
  demand(block != pinned().blocks.end() && first + bytes <= block->first + block->second,
         "a copy uses pageable memory, and so would block");
}

cudaError_t injected(const char* function) { return static_cast<cudaError_t>(injected_error(function)); }

}  // namespace

void paddle_dp::cuda::launch_on_simulated_card(int64_t blocks, const void* arguments, size_t bytes,
                                               void (*run)(const void*, Block), const Stream& stream) {
  if (blocks == 0) return;
  check(injected("cudaLaunchKernel"), "cudaLaunchKernel");
  std::vector<std::max_align_t> given(bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(given.data(), arguments, bytes);
  submit(use_stream(stream), [=](Submission& submission) {
    std::vector<std::max_align_t> copy = given;
    submission.reach_all(copy.data(), bytes);
    submission.queue([blocks, run, copy = std::move(copy)] {
      for (int64_t index = blocks - 1; index >= 0; --index) run(copy.data(), Block{index});
    });
  });
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "the error's name"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "CUDA's own text"; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = count_cards("CUDA_VISIBLE_DEVICES");
  return *count == 0 ? cudaErrorNoDevice : injected("cudaGetDeviceCount");
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= count_cards("CUDA_VISIBLE_DEVICES")) return cudaErrorInvalidDevice;
  return select_card(device), cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {.name = "Simulated card",
                 .totalGlobalMem = static_cast<size_t>(card_bytes()),
                 .major = simulated_architecture() / 10,
                 .minor = simulated_architecture() % 10};
  properties->pciBusID = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return *free = free_card_bytes(), *total = card_bytes(), cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  *address = allocate_on_card(bytes);
  return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* address) { return free_on_card(address), cudaSuccess; }

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  selected_card();
  auto* memory = new std::byte[bytes];
  std::memset(memory, 0xFF, bytes);
  const std::scoped_lock lock(pinned().mutex);
  pinned().blocks[memory] = bytes;
  return *address = memory, cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** on_card, void* on_host, unsigned flags) {
  demand_pinned(on_host, 1);
  return *on_card = on_host, flags == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  Submission submission(stream);
  if (kind == cudaMemcpyDeviceToHost) {
    demand_pinned(to, bytes);
    count_download();
  } else {
    to = submission.reach(to, bytes);
  }
  if (kind == cudaMemcpyHostToDevice) {
    demand_pinned(from, bytes);
  } else {
    from = submission.reach(from, bytes);
  }
  const ptrdiff_t distance = std::abs(static_cast<const std::byte*>(from) - static_cast<const std::byte*>(to));
  demand(static_cast<size_t>(distance) >= bytes, "a copy's source and destination overlap");
  submission.queue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  demand(flags == cudaStreamNonBlocking, "a stream is tied to the default one");
  return *stream = static_cast<cudaStream_t>(create_stream()), cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy_stream(stream), cudaSuccess; }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return wait_for_event(stream, event), cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  demand(mode == cudaStreamCaptureModeRelaxed, "this mode forbids the allocations that kernels make");
  return begin_capture(stream), cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = reinterpret_cast<cudaGraph_t>(new CapturedWork(end_capture(stream)));
  return injected("cudaStreamEndCapture");
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return *executable = reinterpret_cast<cudaGraphExec_t>(new CapturedWork(*reinterpret_cast<CapturedWork*>(graph))),
         cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return launch_graph(*reinterpret_cast<CapturedWork*>(executable), stream), injected("cudaGraphLaunch");
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete reinterpret_cast<CapturedWork*>(graph), cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return delete reinterpret_cast<CapturedWork*>(graph), cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = static_cast<cudaEvent_t>(create_event()), cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy_event(event), cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return record_event(event, stream), cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t event) { return has_happened(event) ? cudaSuccess : cudaErrorNotReady; }
}
// NOLINTEND(readability-identifier-naming)
