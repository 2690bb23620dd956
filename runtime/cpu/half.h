#pragma once

#include <cstdint>

#include <paddle_dp/dtype.h>

namespace paddle_dp {

/// Vectorised conversions between float and `half`, which is float16 or bfloat16. Narrowing rounds to nearest even.
void widen(DType half, const void* source, float* destination, int64_t count);
void narrow(DType half, const float* source, void* destination, int64_t count);

}  // namespace paddle_dp
