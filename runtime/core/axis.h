#pragma once

#include <paddle_dp/tensor.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

/// Turns an `axis` of `tensor` that may count from the end into one that counts from 0. The error names `op`.
inline int axis_of(std::string_view op, const Tensor& tensor, int64_t axis) {
  require(axis >= -tensor.rank() && axis < tensor.rank(), "{}: {} has no axis {}", op, tensor, axis);
  return static_cast<int>(axis < 0 ? axis + tensor.rank() : axis);
}

}  // namespace paddle_dp
