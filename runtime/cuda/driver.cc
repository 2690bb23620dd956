// Memory, copies, streams and events on an NVIDIA card.
#include <chrono>
#include <thread>

#include <fmt/core.h>

#include "runtime/core/device_driver.h"
#include "runtime/core/graph.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/pinned.h"

namespace paddle_dp::cuda {
namespace {

// Returns whether the call worked, and throws unless it did or gave the `expected` error.
bool worked(cudaError_t result, cudaError_t expected, std::string_view call) {
  if (result != expected) check(result, call);
  if (result != cudaSuccess) cudaGetLastError();
  return result == cudaSuccess;
}

// A handle may be dropped on a thread that has never used the card, and would otherwise open card 0.
template <auto Destroy, class Handle>
std::shared_ptr<void> shared_handle(Handle handle) {
  return {handle, [](Handle own) { cudaSetDevice(own_card().index), Destroy(own); }};
}

class CudaDriver final : public DeviceDriver {
 public:
  int visible_cards() override {
    int count = 0;
    return worked(cudaGetDeviceCount(&count), cudaErrorNoDevice, "cudaGetDeviceCount") ? count : 0;
  }

  void open(int index) override { use_card(index); }

  std::string describe(int index) override {
    cudaDeviceProp card{};
    int driver = 0;
    int runtime = 0;
    use_card(index);
    PADDLE_DP_CUDA(cudaGetDeviceProperties, &card, index);
    PADDLE_DP_CUDA(cudaDriverGetVersion, &driver);
    PADDLE_DP_CUDA(cudaRuntimeGetVersion, &runtime);
    return fmt::format(
        "{}, sm_{}{}, {} MiB, PCI {:04x}:{:02x}:{:02x}; driver for CUDA {}, runtime {}, cuBLAS {}, cuDNN {}", card.name,
        card.major, card.minor, card.totalGlobalMem >> 20U, card.pciDomainID, card.pciBusID, card.pciDeviceID,
        cuda_version_text(driver), cuda_version_text(runtime), cublas_version(), cudnn_version());
  }

  std::optional<int64_t> free_bytes(int index) override {
    size_t free = 0;
    size_t total = 0;
    use_card(index);
    PADDLE_DP_CUDA(cudaMemGetInfo, &free, &total);
    return free;
  }

  void spoil(const std::exception_ptr& error) override {
    const std::scoped_lock lock(mutex_);
    if (!spoiled_by_) spoiled_by_ = error;
  }

  void* allocate(int index, size_t bytes) override {
    void* memory = nullptr;
    use_card(index);
    return worked(cudaMalloc(&memory, bytes), cudaErrorMemoryAllocation, "cudaMalloc") ? memory : nullptr;
  }

  void release(int index, void* memory) override {
    use_card(index);
    PADDLE_DP_CUDA(cudaFree, memory);
  }

  void copy(void* destination, const void* source, size_t bytes, CopyDirection direction,
            const Stream& stream) override {
    if (direction != CopyDirection::within_device) require_no_capture(stream, "a copy to or from the host");
    auto* to = static_cast<std::byte*>(destination);
    const auto* from = static_cast<const std::byte*>(source);
    if (direction == CopyDirection::to_device) return copier_.upload(to, from, bytes, stream);
    if (direction == CopyDirection::to_host) return copier_.download(to, from, bytes, stream);
    if (to != from) PADDLE_DP_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, use_stream(stream));
  }

  std::shared_ptr<void> create_stream(int index) override {
    cudaStream_t stream = nullptr;
    use_card(index);
    PADDLE_DP_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    return shared_handle<cudaStreamDestroy>(stream);
  }

  std::shared_ptr<void> record_event(const Stream& stream) override {
    require_no_capture(stream, "a wait for the card");
    cudaStream_t native = use_stream(stream);
    cudaEvent_t event = nullptr;
    PADDLE_DP_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    std::shared_ptr<void> handle = shared_handle<cudaEventDestroy>(event);
    PADDLE_DP_CUDA(cudaEventRecord, event, native);
    return handle;
  }

  void wait_for_event(const Stream& stream, void* event) override {
    PADDLE_DP_CUDA(cudaStreamWaitEvent, use_stream(stream), static_cast<cudaEvent_t>(event), cudaEventWaitDefault);
  }

  bool has_happened(void* event) override {
    use_card(own_card().index);
    return worked(cudaEventQuery(static_cast<cudaEvent_t>(event)), cudaErrorNotReady, "cudaEventQuery");
  }

  // It polls, because a thread that blocks inside CUDA cannot be told that a collective will never end.
  void synchronize(void* event) override {
    using std::chrono::steady_clock;
    const auto patient_from = steady_clock::now() + std::chrono::milliseconds(2);
    while (!has_happened(event)) {
      throw_if_spoiled();
      steady_clock::now() < patient_from ? std::this_thread::yield()
                                         : std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    throw_if_spoiled();
    throw_filed_fault();
  }

  bool has_graphs() const override { return true; }

  // The mode is relaxed, so that a kernel may allocate its scratch memory, and other threads may go on as before.
  std::shared_ptr<void> capture_graph(const Stream& stream, const std::function<void()>& queue_work) override {
    cudaStream_t native = use_stream(stream);
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    PADDLE_DP_CUDA(cudaStreamBeginCapture, native, cudaStreamCaptureModeRelaxed);
    try {
      queue_work();
    } catch (...) {
      cudaStreamEndCapture(native, graph.out());
      cudaGetLastError();
      throw;
    }
    PADDLE_DP_CUDA(cudaStreamEndCapture, native, graph.out());
    cudaGraphExec_t executable = nullptr;
    PADDLE_DP_CUDA(cudaGraphInstantiate, &executable, graph, 0);
    return shared_handle<cudaGraphExecDestroy>(executable);
  }

  void launch_graph(void* graph, const Stream& stream) override {
    PADDLE_DP_CUDA(cudaGraphLaunch, static_cast<cudaGraphExec_t>(graph), use_stream(stream));
  }

 private:
  static void require_no_capture(const Stream& stream, std::string_view what) {
    if (Graph::capturing_stream(stream.device()) != nullptr) fail_in(what, "it cannot be part of a CUDA graph");
  }

  // An aborted collective leaves partial sums that look like any other numbers, and later kernels spread them. So the
  // error is never cleared: no thread may read a result from this card again.
  void throw_if_spoiled() {
    const std::scoped_lock lock(mutex_);
    if (spoiled_by_) std::rethrow_exception(spoiled_by_);
  }

  PinnedCopier copier_;
  std::mutex mutex_;
  std::exception_ptr spoiled_by_;  // Guarded by `mutex_`.
};

}  // namespace
}  // namespace paddle_dp::cuda

paddle_dp::DeviceDriver* paddle_dp_device_driver() {
  static auto* driver = new paddle_dp::cuda::CudaDriver;
  return driver;
}
