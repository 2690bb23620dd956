// Convolution on cuDNN, with deterministic engines only. Images and filters go in with the channels last.
#include <array>

#include <fmt/core.h>

#include "runtime/core/allocator.h"
#include "runtime/core/format.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/cudnn/convolution_plan.h"
#include "runtime/cuda/cudnn_session.h"
#include "runtime/cuda/kernels/direct.h"
#include "runtime/cuda/plans.h"
#include "runtime/kernels/map.h"

namespace paddle_dp::cuda {
namespace {

// The three tensors of a convolution, or their gradients.
struct ConvolutionCall {
  cudnn::ConvolutionSlot written;
  const ConvolutionGeometry& geometry;
  const Tensor &input, &weight, &output;
};

// cuDNN counts in 32 bits, wants 16-byte alignment, and has few engines for float64 with the channels last.
bool suits_cudnn(const Tensor& images) {
  return images.dtype() != float64 && images.numel() <= INT32_MAX &&
         reinterpret_cast<uintptr_t>(images.address()) % 16 == 0;
}

// Returns false if cuDNN cannot do it.
bool run_on_cudnn(const ConvolutionCall& call, const Stream& stream) {
  if (!suits_cudnn(call.input) || !suits_cudnn(call.output)) {
    log_plain_kernel(Convolution::name, fmt::format("cuDNN cannot take the type, size or alignment of {}", call.input));
    return false;
  }
  const DType dtype = call.weight.dtype();
  const Shape& shape = call.weight.shape();
  const Tensor filter = scratch({shape[0], shape[2], shape[3], shape[1]}, dtype, stream).permute({0, 3, 1, 2});
  if (call.written != cudnn::filter) launch(Map<fn::Identity>{{}, {call.weight}, filter}, stream);

  const cudnn::ConvolutionProblem problem{
      call.written, dtype, rounds_to_tf32(dtype), call.geometry, {call.input.shape(), shape, call.output.shape()}};
  static auto& cache = *new PlanCache<std::vector<int64_t>, cudnn::Plan>;
  const CudnnSession session(stream);
  cudnn::Plan& plan = cache.find(problem.key(), [&] { return plan_convolution(session.target(), problem); });
  if (!session.run(plan, std::array{call.input.address(), filter.address(), call.output.address()})) {
    log_plain_kernel(Convolution::name,
                     fmt::format("cuDNN refuses {} with the weight {}: {}", call.input, call.weight, plan.refusal()));
    return false;
  }
  if (call.written == cudnn::filter) launch(Map<fn::Identity>{{}, {filter}, call.weight}, stream);
  return true;
}

void convolution(const Convolution& op, const Stream& stream) {
  if (!run_on_cudnn({cudnn::images_out, op.geometry, op.input, op.weight, op.output}, stream)) run_directly(op, stream);
  finish_convolution(op, stream);
}

void convolution_input_gradient(const ConvolutionInputGradient& op, const Stream& stream) {
  const ConvolutionCall call{cudnn::images_in, op.geometry, op.input_gradient, op.weight, op.output_gradient};
  if (!run_on_cudnn(call, stream)) run_directly(op, stream);
}

void convolution_weight_gradient(const ConvolutionWeightGradient& op, const Stream& stream) {
  const ConvolutionCall call{cudnn::filter, op.geometry, op.input, op.weight_gradient, op.output_gradient};
  if (!run_on_cudnn(call, stream)) run_directly(op, stream);
}

const KernelRegistration convolution_kernels[] = {{DeviceKind::gpu, convolution},
                                                  {DeviceKind::gpu, convolution_input_gradient},
                                                  {DeviceKind::gpu, convolution_weight_gradient}};

}  // namespace
}  // namespace paddle_dp::cuda
