#include "runtime/cuda/cudnn/convolution_plan.h"

namespace paddle_dp::cuda::cudnn {
namespace {

// What each of the three operations calls its arguments.
struct ConvolutionPorts {
  cudnnBackendDescriptorType_t operation;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  // By slot.
  cudnnBackendAttributeName_t geometry, alpha, beta;
};

// By the slot that is written.
constexpr std::array<ConvolutionPorts, 3> convolution_ports{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
}};

// cuDNN infers the groups from the channels of the images and of the filter.
Graph convolution_graph(const ConvolutionProblem& problem) {
  const Descriptor geometry =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.geometry.padding)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.geometry.padding)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.geometry.dilation)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.geometry.stride)
          .finalize();
  const ConvolutionPorts& ports = convolution_ports.at(problem.written);
  Graph graph;
  Descriptor operation(ports.operation);
  for (const ConvolutionSlot slot : {images_in, filter, images_out}) {
    const Shape& shape = problem.shapes.at(slot);
    const Shape strides{shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
    operation.refer(ports.tensors.at(slot), graph.memory(slot, type_of(problem.dtype), shape, strides).descriptor);
  }
  graph.add(operation.refer(ports.geometry, geometry)
                .set(ports.alpha, CUDNN_TYPE_FLOAT, 1.F)
                .set(ports.beta, CUDNN_TYPE_FLOAT, 0.F)
                .finalize());
  return graph;
}

}  // namespace

std::vector<int64_t> ConvolutionProblem::key() const {
  std::vector<int64_t> key{written, static_cast<int64_t>(dtype), tf32};
  for (const auto& pair : {geometry.stride, geometry.padding, geometry.dilation})
    key.insert(key.end(), pair.begin(), pair.end());
  for (const Shape& shape : shapes) key.insert(key.end(), shape.begin(), shape.end());
  return key;
}

Plan plan_convolution(const Target& target, const ConvolutionProblem& problem) {
  const EngineRules rules{.tensor_cores = is_half(problem.dtype) || problem.tf32,
                          .largest_workspace = int64_t{1} << 30};
  return {target, rules, [&] { return convolution_graph(problem); }};
}

}  // namespace paddle_dp::cuda::cudnn
