#pragma once

#include <mutex>

#include <paddle_dp/device.h>

#include "runtime/cuda/cudnn/plan.h"

// Runs cuDNN's plans on this process's card.
namespace paddle_dp::cuda {

/// Keeps other threads from cuDNN's handle, and from all plans, while it lives.
class CudnnSession {
 public:
  explicit CudnnSession(const Stream& stream);

  const cudnn::Target& target() const { return target_; }

  /// Queues `plan`, with an address for each of its slots. An engine that refuses is replaced by the next. Returns
  /// false, having queued nothing, if none is left. Throws if the card fails.
  bool run(cudnn::Plan& plan, std::span<void* const> addresses) const;

 private:
  std::scoped_lock<std::mutex> lock_;
  const Stream& stream_;
  cudnn::Target target_;
};

}  // namespace paddle_dp::cuda
