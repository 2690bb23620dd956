#pragma once

#include "runtime/kernels/image.h"
#include "runtime/kernels/matmul.h"

// Plain kernels for the products that NVIDIA's libraries have no algorithm for, such as bfloat16 on sm_75.
namespace paddle_dp::cuda {

void run_directly(const Matmul& op, const Stream& stream);
/// Leaves out the bias and ReLU.
void run_directly(const Convolution& op, const Stream& stream);
void run_directly(const ConvolutionInputGradient& op, const Stream& stream);
void run_directly(const ConvolutionWeightGradient& op, const Stream& stream);

/// Adds the bias to `op.output`, and applies ReLU, as far as `op` asks for them.
void finish_convolution(const Convolution& op, const Stream& stream);

}  // namespace paddle_dp::cuda
