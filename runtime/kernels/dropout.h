#pragma once

#include <paddle_dp/kernel.h>

#include "runtime/kernels/philox.h"

namespace paddle_dp {

/// Fills a contiguous, floating [samples, length] mask with 0, at the rate `dropped`, or else 1 / (1 - dropped).
/// Element j of a row comes from word j % 4 of `philox(key, sample_ids[row], j / 4)`, wherever that row is held.
struct DropoutMask {
  static constexpr std::string_view name = "dropout_mask";
  Tensor key;  ///< int64[1], so that a replay can give another.
  double dropped = 0;
  Tensor sample_ids, mask;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.key), reads(self.sample_ids), writes(self.mask);
  }
  auto numbers() const { return std::tuple(dropped); }
};

template <class T>
PADDLE_DP_PORTABLE T mask_value(uint32_t word, double dropped) {
  return word < static_cast<uint64_t>(dropped * 0x1p32) ? T{0} : static_cast<T>(1 / (1 - dropped));
}

}  // namespace paddle_dp
