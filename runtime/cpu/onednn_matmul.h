#pragma once

#include "runtime/kernels/matmul.h"

namespace paddle_dp {

/// Whether the processor multiplies bfloat16 values itself. Elsewhere they are widened first.
bool has_native_bfloat16();

/// For a batch of one in bfloat16, on such a processor.
void run_on_onednn(const Matmul& op);

}  // namespace paddle_dp
