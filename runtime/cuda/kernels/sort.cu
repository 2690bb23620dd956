// All rows are sorted at once, by `GroupRows`: a stable sort for each 32 bits of the keys, the lowest first. The row's
// number stands above those bits, so no element leaves its row.
#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/sort.h"

namespace paddle_dp::cuda {
namespace {

template <class T>
struct KeysOfPass {
  const T* values;
  const int64_t* order;  // From the earlier pass, if there was one.
  int64_t* keys;
  Divisor length;
  unsigned shift;
  bool descending;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const SortKey<T> key = sort_key(values[order != nullptr ? order[i] : i], descending);
    keys[i] = (i / length << 32) + static_cast<uint32_t>(key >> shift);
  }
};

struct LeadingColumns {
  const int64_t *earlier_order, *order;
  int64_t* positions;
  Divisor length, count;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t place = order[i / count * length + i % count];
    positions[i] = (earlier_order != nullptr ? earlier_order[place] : place) % length;
  }
};

template <class T>
void sort_rows_of(const SortRows& op, const Stream& stream) {
  const int64_t total = op.input.numel();
  const int64_t length = op.input.size(1);
  const auto indices = [&](int64_t count) { return scratch({count}, int64, stream); };
  GroupRows pass{indices(total), op.input.size(0) << 32, {}, indices(total), indices(total + 1), indices(1)};
  Tensor earlier_order;
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 32) {
    earlier_order = std::exchange(pass.order, indices(total));
    const KeysOfPass<T> keys{
        op.input.data<T>(), earlier_order.data<int64_t>(), pass.rows.data<int64_t>(), length, shift, op.descending};
    for_each(total, keys, stream);
    launch(pass, stream);
  }
  const LeadingColumns columns{earlier_order.data<int64_t>(), pass.order.data<int64_t>(), op.positions.data<int64_t>(),
                               length, op.positions.size(1)};
  for_each(op.positions.numel(), columns, stream);
}

void sort_rows(const SortRows& op, const Stream& stream) {
  if (op.input.dtype() == int64) return sort_rows_of<int64_t>(op, stream);
  op.input.dtype() == float64 ? sort_rows_of<double>(op, stream) : sort_rows_of<float>(op, stream);
}

const KernelRegistration sort_kernel{DeviceKind::gpu, sort_rows};

}  // namespace
}  // namespace paddle_dp::cuda
