#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// Whether several of its elements are one in memory, as a broadcast view's are.
inline bool repeats_elements(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1 && tensor.strides()[axis] == 0) return true;
  }
  return false;
}

/// The elements of memory from its first to its last, gaps included.
inline int64_t spanned_elements(const Tensor& tensor) {
  if (tensor.numel() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  return last + 1;
}

}  // namespace paddle_dp
