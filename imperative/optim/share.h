#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// The part of a parameter that one rank updates, and keeps optimizer state for.
struct Share {
  int64_t first = 0, count = 0;
  /// If 0, it is `count` elements from `first` on. Otherwise it is `count` rows of a table, this far apart.
  int64_t row_step = 0;

  /// A view of that part of a contiguous tensor: a vector, or a table whose rows have gaps between them.
  Tensor of(const Tensor& whole) const;
};

}  // namespace paddle_dp
