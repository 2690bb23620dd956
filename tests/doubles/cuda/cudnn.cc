// cuDNN's convolutions, by the rules of cudnn_cnn.h. Like a card of sm_75, it has no bfloat16.
#include <array>
#include <cstdio>
#include <vector>

#include <cudnn.h>

#include "tests/doubles/cuda/numbers.h"
#include "tests/doubles/simulated_card.h"

using namespace paddle_dp;
using namespace paddle_dp::doubles;

// NOLINTBEGIN(readability-identifier-naming)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// With the channels last.
struct cudnnTensorStruct {
  cudnnDataType_t type;
  int64_t n, c, h, w;

  int64_t count() const { return n * c * h * w; }
  int64_t at(int64_t image, int64_t y, int64_t x) const { return ((image * h + y) * w + x) * c; }
  DType dtype() const { return type == CUDNN_DATA_HALF ? float16 : float32; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 2> padding, stride, dilation;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

// The heuristic ranks all three, in this order.
enum Algorithm : uint8_t { not_deterministic, not_supported, usable };
constexpr size_t workspace_needed = 3000;

enum Role : uint8_t { of_input, of_filter, of_output };

struct CudnnConvolution {
  CudnnConvolution(const cudnnTensorStruct* input, const cudnnTensorStruct* filter,
                   const cudnnConvolutionStruct* its_settings, const cudnnTensorStruct* output)
      : x(*input), w(*filter), y(*output), settings(*its_settings) {
    const auto length = [&](int axis, int64_t size, int64_t taps) {
      return 1 + (size + 2 * settings.padding[axis] - (taps - 1) * settings.dilation[axis] - 1) / settings.stride[axis];
    };
    demand(x.n == y.n && x.c == w.c * settings.groups && y.c == w.n && y.h == length(0, x.h, w.h) &&
               y.w == length(1, x.w, w.w) && x.type == w.type && x.type == y.type,
           "a convolution's descriptors do not fit");
    demand(x.type != CUDNN_DATA_FLOAT || settings.math == CUDNN_FMA_MATH, "float32 would be rounded to TF32");
  }

  // Calls `visit(input, filter, output)` with the offsets of each run of `w.c` products.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (int64_t pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
      for (int64_t tap = 0; tap < w.h * w.w; ++tap) {
        const int64_t row =
            pixel / y.w % y.h * settings.stride[0] + tap / w.w * settings.dilation[0] - settings.padding[0];
        const int64_t column =
            pixel % y.w * settings.stride[1] + tap % w.w * settings.dilation[1] - settings.padding[1];
        if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
        const int64_t under = x.at(pixel / (y.h * y.w), row, column);
        for (int64_t k = 0; k < w.n; ++k) {
          visit(under + k * settings.groups / w.n * w.c, (k * w.h * w.w + tap) * w.c, pixel * y.c + k);
        }
      }
    }
  }

  void compute(Role written, const std::array<void*, 3>& addresses) const {
    std::array values{std::vector<double>(x.count()), std::vector<double>(w.count()), std::vector<double>(y.count())};
    for (int role = 0; role < 3; ++role) {
      const Numbers given(addresses[role], x.dtype());
      for (size_t i = 0; role != written && i < values[role].size(); ++i) values[role][i] = given[i];
    }
    for_each_run([&](int64_t input, int64_t filter, int64_t output) {
      double* xs = &values[of_input][input];
      double* ws = &values[of_filter][filter];
      double& result = values[of_output][output];
      for (int64_t c = 0; written == of_output && c < w.c; ++c) result += xs[c] * ws[c];
      for (int64_t c = 0; written == of_input && c < w.c; ++c) xs[c] += result * ws[c];
      for (int64_t c = 0; written == of_filter && c < w.c; ++c) ws[c] += result * xs[c];
    });
    for (size_t i = 0; i < values[written].size(); ++i)
      Numbers(addresses[written], x.dtype()).set(i, values[written][i]);
  }

  template <class Ranked>
  cudnnStatus_t rank(int wanted, int* found, Ranked* ranking) const {
    if (x.type == CUDNN_DATA_BFLOAT16) return CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH;
    for (*found = 0; *found < std::min(wanted, 3); ++*found) {
      ranking[*found] = {.algo = static_cast<decltype(ranking->algo)>(*found),
                         .status = *found == not_supported ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
                         .determinism = *found == not_deterministic ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC};
    }
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t queue(cudnnHandle_t handle, Role written, const std::array<const void*, 3>& on_card, int algorithm,
                      const void* alpha, const void* beta, void* workspace, size_t bytes) const {
    if (const int error = injected_error("cudnnConvolution")) return static_cast<cudnnStatus_t>(error);
    demand(algorithm == usable, "a convolution's algorithm is not deterministic, or not supported");
    demand(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
           "the double only overwrites");
    demand(bytes >= workspace_needed, "cuDNN has less workspace than it asked for");
    Submission submission(handle->stream);
    submission.reach(workspace, bytes);
    const auto reach = [&](Role role, int64_t count) -> void* {
      demand(reinterpret_cast<uintptr_t>(on_card[role]) % 16 == 0, "a convolution's tensor is not aligned");
      return submission.reach(on_card[role], count * size_of(x.dtype()));
    };
    const std::array addresses{reach(of_input, x.count()), reach(of_filter, w.count()), reach(of_output, y.count())};
    submission.queue([*this, written, addresses] { compute(written, addresses); });
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnTensorStruct x, w, y;
  cudnnConvolutionStruct settings;
};

constexpr cudnnStatus_t success = CUDNN_STATUS_SUCCESS;

cudnnStatus_t describe_tensor(cudnnTensorStruct* tensor, cudnnTensorFormat_t format, const cudnnTensorStruct& value) {
  demand(format == CUDNN_TENSOR_NHWC && value.count() > 0, "a tensor is empty, or its channels are not last");
  return *tensor = value, success;
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "cuDNN's own text"; }
void cudnnGetLastErrorString(char* message, size_t bytes) { std::snprintf(message, bytes, "and its details"); }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return selected_card(), *handle = new cudnnContext, success; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, success; }

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* x) { return *x = new cudnnTensorStruct{}, success; }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* w) { return *w = new cudnnFilterStruct{}, success; }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* settings) {
  return *settings = new cudnnConvolutionStruct{}, success;
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) { return delete x, success; }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t w) { return delete w, success; }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t settings) {
  return delete settings, success;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe_tensor(tensor, format, {type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe_tensor(filter, format, {type, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t settings, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  demand(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT, "the filter is flipped, or sums are narrow");
  return *settings = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}}, success;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t settings, int groups) {
  return settings->groups = groups, success;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t settings, cudnnMathType_t math) {
  return settings->math = math, success;
}

using Images = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Geometry = cudnnConvolutionDescriptor_t;

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Images x, Filter w, Geometry geometry, Images y,
                                                     int wanted, int* found, cudnnConvolutionFwdAlgoPerf_t* ranking) {
  return CudnnConvolution(x, w, geometry, y).rank(wanted, found, ranking);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, Filter w, Images y, Geometry geometry,
                                                          Images x, int wanted, int* found,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* ranking) {
  return CudnnConvolution(x, w, geometry, y).rank(wanted, found, ranking);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, Images x, Images y, Geometry geometry,
                                                            Filter w, int wanted, int* found,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t* ranking) {
  return CudnnConvolution(x, w, geometry, y).rank(wanted, found, ranking);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Images, Filter, Geometry, Images,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return *bytes = workspace_needed, success;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Images, Geometry, Images,
                                                           cudnnConvolutionBwdDataAlgo_t, size_t* bytes) {
  return *bytes = workspace_needed, success;
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Images, Images, Geometry, Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t, size_t* bytes) {
  return *bytes = workspace_needed, success;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Images x, const void* input, Filter w,
                                      const void* filter, Geometry geometry, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, Images y, void* output) {
  return CudnnConvolution(x, w, geometry, y)
      .queue(handle, of_output, {input, filter, output}, algorithm, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w, const void* filter,
                                           Images y, const void* output, Geometry geometry,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace, size_t bytes,
                                           const void* beta, Images x, void* input) {
  return CudnnConvolution(x, w, geometry, y)
      .queue(handle, of_input, {input, filter, output}, algorithm, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Images x, const void* input,
                                             Images y, const void* output, Geometry geometry,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, size_t bytes,
                                             const void* beta, Filter w, void* filter) {
  return CudnnConvolution(x, w, geometry, y)
      .queue(handle, of_filter, {input, filter, output}, algorithm, alpha, beta, workspace, bytes);
}
}
// NOLINTEND(readability-identifier-naming)
