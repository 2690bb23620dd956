#pragma once

#include <paddle_dp/device.h>

/// @file
/// The types that a GPU's tensor cores multiply.

namespace paddle_dp {

/// Whether `device` is a GPU from sm_80 on, whose tensor cores take bfloat16 and TF32.
bool has_bfloat16_cores(Device device);

/// Lets such a GPU round the operands of float32 products and convolutions to TF32, which keeps 10 bits of the
/// fraction, and multiply them on its tensor cores. Sums stay float32. It is off at first, holds for the whole process,
/// and changes nothing on other devices. Call it before training: a captured step keeps the setting that it had.
void allow_tf32(bool allowed);
bool is_tf32_allowed();

}  // namespace paddle_dp
