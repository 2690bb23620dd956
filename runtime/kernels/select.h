#pragma once

#include <paddle_dp/kernel.h>

namespace paddle_dp {

/// Fills the int64 vector `positions`, in ascending order, with those of the largest magnitudes in `values`, a
/// contiguous float32 vector that is at least as long. Of equal magnitudes the first wins, and a NaN beats all.
struct SelectLargest {
  static constexpr std::string_view name = "select_largest";
  Tensor values, positions;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.values), writes(self.positions); }
};

/// Keeps the bits of a float32 that order it by magnitude.
inline constexpr uint32_t magnitude_bits = 0x7fff'ffff;

}  // namespace paddle_dp
