// Convolution on cuDNN, with deterministic algorithms only. Images and filters go in with the channels last.
#include <array>
#include <optional>

#include <cudnn.h>
#include <fmt/core.h>

#include "runtime/core/allocator.h"
#include "runtime/core/format.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/kernels/direct.h"
#include "runtime/cuda/plans.h"
#include "runtime/kernels/map.h"

namespace paddle_dp::cuda {

void check(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> details{};
  cudnnGetLastErrorString(details.data(), details.size());
  fail_in(call, fmt::format("{} {}", cudnnGetErrorString(status), details.data()));
}

std::string cudnn_version() { return library_version_text(cudnnGetVersion()); }

namespace {

bool supported(cudnnStatus_t status, std::string_view call) {
  if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) check(status, call);
  return status == CUDNN_STATUS_SUCCESS;
}

enum class Pass : uint8_t { output, input_gradient, weight_gradient };

// The three tensors of a convolution. The pass says which is written, or holds a gradient.
struct ConvolutionCall {
  Pass pass;
  const ConvolutionGeometry& geometry;
  const Tensor &input, &weight, &output;

  std::vector<int64_t> key() const {
    const auto& [stride, padding, dilation, groups] = geometry;
    std::vector<int64_t> key{static_cast<int64_t>(pass), static_cast<int64_t>(input.dtype()), groups};
    for (const auto& pair : {stride, padding, dilation}) key.insert(key.end(), pair.begin(), pair.end());
    for (const Tensor* tensor : {&input, &weight})
      key.insert(key.end(), tensor->shape().begin(), tensor->shape().end());
    return key;
  }
};

class ConvolutionPlan {
 public:
  ConvolutionPlan(cudnnHandle_t handle, const ConvolutionCall& call) : handle_(handle), pass_(call.pass) {
    const DType dtype = call.input.dtype();
    cudnnDataType_t type = dtype == float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
    if (dtype == float32) type = CUDNN_DATA_FLOAT;
    describe_images(input_, type, call.input.shape());
    describe_images(output_, type, call.output.shape());
    const Shape& filter = call.weight.shape();
    PADDLE_DP_CUDA(cudnnCreateFilterDescriptor, filter_.out());
    PADDLE_DP_CUDA(cudnnSetFilter4dDescriptor, filter_, type, CUDNN_TENSOR_NHWC, filter[0], filter[1], filter[2],
                   filter[3]);
    const auto& [stride, padding, dilation, groups] = call.geometry;
    PADDLE_DP_CUDA(cudnnCreateConvolutionDescriptor, convolution_.out());
    PADDLE_DP_CUDA(cudnnSetConvolution2dDescriptor, convolution_, padding[0], padding[1], stride[0], stride[1],
                   dilation[0], dilation[1], CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    PADDLE_DP_CUDA(cudnnSetConvolutionGroupCount, convolution_, groups);
    // The default would round float32 inputs to TF32.
    PADDLE_DP_CUDA(cudnnSetConvolutionMathType, convolution_, is_half(dtype) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
    list_algorithms();
  }

  // Runs the best algorithm that works. Returns false, having done nothing, if there is none.
  bool run(void* input, void* filter, void* output, const Stream& stream) {
    PADDLE_DP_CUDA(cudnnSetStream, handle_, use_stream(stream));
    for (; !algorithms_.empty(); algorithms_.erase(algorithms_.begin())) {
      const Algorithm best = algorithms_.front();
      const Tensor room = scratch({static_cast<int64_t>(best.workspace)}, uint8, stream);
      if (execute(best, input, filter, output, room.address())) return true;
    }
    return false;
  }

 private:
  using ImageDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
  struct Algorithm {
    int number;
    size_t workspace;
  };

  static void describe_images(ImageDescriptor& images, cudnnDataType_t type, const Shape& shape) {
    PADDLE_DP_CUDA(cudnnCreateTensorDescriptor, images.out());
    PADDLE_DP_CUDA(cudnnSetTensor4dDescriptor, images, CUDNN_TENSOR_NHWC, type, shape[0], shape[1], shape[2], shape[3]);
  }

  // The ranking is a heuristic's and not a timing's, so that every rank and every run gets the same one.
  template <class Ranked, class Rank, class Measure, class... Descriptors>
  void list_with(std::string_view call, Rank rank, Measure measure, const Descriptors&... descriptors) {
    constexpr size_t largest_workspace = size_t{1} << 30U;
    std::array<Ranked, 16> ranking{};
    int count = 0;
    if (!supported(rank(handle_, descriptors..., ranking.size(), &count, ranking.data()), call)) return;
    for (const Ranked& ranked : std::span(ranking).first(count)) {
      size_t bytes = 0;
      if (ranked.status == CUDNN_STATUS_SUCCESS && ranked.determinism == CUDNN_DETERMINISTIC &&
          measure(handle_, descriptors..., ranked.algo, &bytes) == CUDNN_STATUS_SUCCESS && bytes <= largest_workspace) {
        algorithms_.push_back({ranked.algo, bytes});
      }
    }
  }

  void list_algorithms() {
    if (pass_ == Pass::output) {
      list_with<cudnnConvolutionFwdAlgoPerf_t>(
          "cudnnGetConvolutionForwardAlgorithm_v7", cudnnGetConvolutionForwardAlgorithm_v7,
          cudnnGetConvolutionForwardWorkspaceSize, input_, filter_, convolution_, output_);
    } else if (pass_ == Pass::input_gradient) {
      list_with<cudnnConvolutionBwdDataAlgoPerf_t>(
          "cudnnGetConvolutionBackwardDataAlgorithm_v7", cudnnGetConvolutionBackwardDataAlgorithm_v7,
          cudnnGetConvolutionBackwardDataWorkspaceSize, filter_, output_, convolution_, input_);
    } else {
      list_with<cudnnConvolutionBwdFilterAlgoPerf_t>(
          "cudnnGetConvolutionBackwardFilterAlgorithm_v7", cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          cudnnGetConvolutionBackwardFilterWorkspaceSize, input_, output_, convolution_, filter_);
    }
  }

  bool execute(Algorithm algorithm, void* input, void* filter, void* output, void* room) {
    const float one = 1;
    const float zero = 0;
    if (pass_ == Pass::output) {
      return supported(cudnnConvolutionForward(handle_, &one, input_, input, filter_, filter, convolution_,
                                               static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.number), room,
                                               algorithm.workspace, &zero, output_, output),
                       "cudnnConvolutionForward");
    }
    if (pass_ == Pass::input_gradient) {
      return supported(cudnnConvolutionBackwardData(handle_, &one, filter_, filter, output_, output, convolution_,
                                                    static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.number), room,
                                                    algorithm.workspace, &zero, input_, input),
                       "cudnnConvolutionBackwardData");
    }
    return supported(cudnnConvolutionBackwardFilter(handle_, &one, input_, input, output_, output, convolution_,
                                                    static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.number),
                                                    room, algorithm.workspace, &zero, filter_, filter),
                     "cudnnConvolutionBackwardFilter");
  }

  cudnnHandle_t handle_;
  Pass pass_;
  ImageDescriptor input_, output_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
  std::vector<Algorithm> algorithms_;  // The best first.
};

// cuDNN counts in 32 bits, wants 16-byte alignment, and has few algorithms for float64 with the channels last.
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
  use_stream(stream);
  static auto& cache = *new PlanCache<std::vector<int64_t>, ConvolutionPlan>;
  static cudnnHandle_t handle = [] {
    cudnnHandle_t created = nullptr;
    PADDLE_DP_CUDA(cudnnCreate, &created);
    return created;
  }();
  const Shape& shape = call.weight.shape();
  const Tensor filter =
      scratch({shape[0], shape[2], shape[3], shape[1]}, call.weight.dtype(), stream).permute({0, 3, 1, 2});
  if (call.pass != Pass::weight_gradient) launch(Map<fn::Identity>{{}, {call.weight}, filter}, stream);
  const std::scoped_lock lock(cache.mutex);
  ConvolutionPlan& plan = cache.find(call.key(), handle, call);
  if (!plan.run(call.input.address(), filter.address(), call.output.address(), stream)) {
    log_plain_kernel(Convolution::name, fmt::format("cuDNN has no deterministic algorithm for {} with the weight {}",
                                                    call.input, call.weight));
    return false;
  }
  if (call.pass == Pass::weight_gradient) launch(Map<fn::Identity>{{}, {filter}, call.weight}, stream);
  return true;
}

void convolution(const Convolution& op, const Stream& stream) {
  if (!run_on_cudnn({Pass::output, op.geometry, op.input, op.weight, op.output}, stream)) run_directly(op, stream);
  finish_convolution(op, stream);
}

void convolution_input_gradient(const ConvolutionInputGradient& op, const Stream& stream) {
  const ConvolutionCall call{Pass::input_gradient, op.geometry, op.input_gradient, op.weight, op.output_gradient};
  if (!run_on_cudnn(call, stream)) run_directly(op, stream);
}

void convolution_weight_gradient(const ConvolutionWeightGradient& op, const Stream& stream) {
  const ConvolutionCall call{Pass::weight_gradient, op.geometry, op.input, op.weight_gradient, op.output_gradient};
  if (!run_on_cudnn(call, stream)) run_directly(op, stream);
}

const KernelRegistration convolution_kernels[] = {{DeviceKind::gpu, convolution},
                                                  {DeviceKind::gpu, convolution_input_gradient},
                                                  {DeviceKind::gpu, convolution_weight_gradient}};

}  // namespace
}  // namespace paddle_dp::cuda
