#pragma once

#include <bit>
#include <cstdint>

namespace paddle_dp::doubles {

/// The card poses as the one that CARD_DOUBLE_SM names, such as 90. By default that is 75, which has no bfloat16, no
/// TF32 and no fused attention.
int simulated_architecture();

inline double rounded_to_tf32(double value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000U) & ~0x1FFFU);
}

}  // namespace paddle_dp::doubles
