// Two stable sorts: all positions by magnitude, and then the chosen ones by themselves.
#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/select.h"

namespace paddle_dp::cuda {
namespace {

struct KeysOfFallingMagnitude {
  const uint32_t* values;
  int64_t* keys;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const { keys[i] = ~values[i] & magnitude_bits; }
};

void select_largest(const SelectLargest& op, const Stream& stream) {
  const int64_t length = op.values.numel();
  const int64_t wanted = op.positions.numel();
  const auto indices = [&](int64_t count) { return scratch({count}, int64, stream); };
  const GroupRows all{indices(length), int64_t{magnitude_bits} + 1, indices(length),
                      indices(length), indices(length + 1),         indices(1)};
  for_each(length, KeysOfFallingMagnitude{op.values.data<uint32_t>(), all.rows.data<int64_t>()}, stream);
  launch(all, stream);
  launch(
      GroupRows{all.order.slice(0, 0, wanted), length, indices(wanted), op.positions, indices(wanted + 1), all.count},
      stream);
}

const KernelRegistration select_kernel{DeviceKind::gpu, select_largest};

}  // namespace
}  // namespace paddle_dp::cuda
