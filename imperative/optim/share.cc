#include "imperative/optim/share.h"

#include "runtime/kernels/rows.h"

namespace paddle_dp {

Tensor Share::of(const Tensor& whole) const {
  if (row_step == 0) return whole.reshape({whole.numel()}).slice(0, first, count);
  const Tensor table = as_table(whole);
  if (count == 0) return table.slice(0, 0, 0);
  const int64_t width = table.size(1);
  // The last gap may reach past the table, but nothing touches it.
  return Tensor::wrap(table.slice(0, first, 1).address(), {count, row_step * width}, whole.dtype(), whole.device(),
                      std::make_shared<Tensor>(whole))
      .slice(1, 0, width);
}

}  // namespace paddle_dp
