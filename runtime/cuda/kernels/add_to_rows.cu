#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp::cuda {
namespace {

// A block takes a row.
template <class T>
struct AddRow {
  using Shared = NothingShared;
  Elements<T> values, table;
  const int64_t *rows, *count;
  int64_t width;

  PADDLE_DP_PORTABLE void operator()(Block block, Shared& /*shared*/) const {
    if (block.index >= *count) return;
    const int64_t first = rows[block.index] * width;
    for (int64_t j = block.lane; j < width; j += block_lanes)
      table.set(first + j, table[first + j] + values[block.index * width + j]);
  }
};

template <class T>
void add_to_rows(const AddToRows& op, const Stream& stream) {
  launch_blocks(op.rows.numel(),
                AddRow<T>{op.values, op.table, op.rows.data<int64_t>(), op.count.data<int64_t>(), op.table.size(1)},
                stream);
}

const KernelRegistration add_to_rows_kernel = PADDLE_DP_GPU_KERNEL(AddToRows, add_to_rows);

}  // namespace
}  // namespace paddle_dp::cuda
