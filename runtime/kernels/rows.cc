#include "runtime/kernels/rows.h"

#include "runtime/base/check.h"

namespace paddle_dp {

void fail_outside_table(int64_t row, int64_t height) {
  fail("the index {} is outside a table of {} rows", row, height);
}

Tensor as_table(const Tensor& tensor) {
  return tensor.contiguous().reshape({tensor.size(0), tensor.shape().with(0, 1).numel()});
}

}  // namespace paddle_dp
