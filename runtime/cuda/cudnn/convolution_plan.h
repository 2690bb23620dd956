#pragma once

#include <array>

#include "runtime/cuda/cudnn/plan.h"
#include "runtime/kernels/image.h"

namespace paddle_dp::cuda::cudnn {

/// The slots of a convolution's three tensors, or of their gradients. All have the channels last.
enum ConvolutionSlot : uint8_t { images_in, filter, images_out };

struct ConvolutionProblem {
  ConvolutionSlot written;
  DType dtype;
  bool tf32;
  ConvolutionGeometry geometry;
  std::array<Shape, 3> shapes;

  /// Equal for equal problems only.
  std::vector<int64_t> key() const;
};

Plan plan_convolution(const Target& target, const ConvolutionProblem& problem);

}  // namespace paddle_dp::cuda::cudnn
