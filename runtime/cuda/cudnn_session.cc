#include "runtime/cuda/cudnn_session.h"

#include "runtime/core/allocator.h"
#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {

void check(cudnnStatus_t status, std::string_view call) {
  if (status != CUDNN_STATUS_SUCCESS) fail_in(call, cudnn::describe(status));
}

std::string cudnn_version() { return library_version_text(cudnnGetVersion()); }

namespace {

std::mutex& cudnn_mutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

}  // namespace

CudnnSession::CudnnSession(const Stream& stream) : lock_(cudnn_mutex()), stream_(stream) {
  cudaStream_t native = use_stream(stream);
  static cudnnHandle_t handle = [] {
    cudnnHandle_t created = nullptr;
    PADDLE_DP_CUDA(cudnnCreate, &created);
    return created;
  }();
  target_.handle = handle;
  PADDLE_DP_CUDA(cudnnSetStream, handle, native);
}

bool CudnnSession::run(cudnn::Plan& plan, std::span<void* const> addresses) const {
  while (plan.has_engine()) {
    const Tensor workspace = plan.workspace_bytes() > 0 ? scratch({plan.workspace_bytes()}, uint8, stream_) : Tensor();
    const cudnnStatus_t status = plan.execute(addresses, workspace.address());
    if (status == CUDNN_STATUS_SUCCESS) return true;
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED) check(status, "cudnnBackendExecute");
    plan.replace_engine(cudnn::describe(status));
  }
  return false;
}

}  // namespace paddle_dp::cuda
