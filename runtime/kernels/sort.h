#pragma once

#include <type_traits>

#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

namespace paddle_dp {

/// Sorts each row of a contiguous [rows, length] input, and fills the int64 [rows, count] `positions` with the columns
/// of the first `count` values in that order. The input is float32, float64 or int64, and has fewer than 2^31 columns.
/// Neither tensor is empty. Equal values keep their order, and a NaN is larger than any number.
struct SortRows {
  static constexpr std::string_view name = "sort_rows";
  Tensor input, positions;
  bool descending = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.positions); }
  auto numbers() const { return std::tuple(descending); }
};

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// An unsigned number that ascends in the order of `SortRows`.
template <class T>
PADDLE_DP_PORTABLE SortKey<T> sort_key(T value, bool descending) {
  using Key = SortKey<T>;
  constexpr Key sign = Key{1} << (8 * sizeof(T) - 1);
  value += 0;  // -0 becomes 0.
  Key bits = 0;
  memcpy(&bits, &value, sizeof bits);
  Key key = bits ^ sign;
  if constexpr (std::is_floating_point_v<T>) {
    const Key if_negative = Key{0} - (bits >> (8 * sizeof(T) - 1));  // All ones. A branch would be mispredicted.
    key = value != value ? ~Key{0} : bits ^ (if_negative | sign);
  }
  return descending ? ~key : key;
}

}  // namespace paddle_dp
