#pragma once

#include "runtime/kernels/image.h"

namespace paddle_dp {

/// For float32, or bfloat16 where the processor has it. Each thread keeps the plans of the shapes that it has met.
void run_on_onednn(const Convolution& op);
void run_on_onednn(const ConvolutionInputGradient& op);
void run_on_onednn(const ConvolutionWeightGradient& op);

}  // namespace paddle_dp
