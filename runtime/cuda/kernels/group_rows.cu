// CUB is slow to compile, so this file holds nothing else.
#include <bit>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "runtime/core/allocator.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp::cuda {
namespace {

// A bad row becomes row 0, so that whatever uses the groups before the next wait stays inside its table.
struct NumberRows {
  const int64_t* rows;
  int64_t height;
  uint64_t* keys;
  int64_t* positions;
  FaultReport* faults;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    keys[i] = faults->admits(rows[i], height, FaultKind::outside_table) ? rows[i] : 0;
    positions[i] = i;
  }
};

struct CloseOffsets {
  int64_t *offsets, *count;
  int64_t length;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    if (length == 0) *count = 0;
    if (i >= *count) offsets[i] = length;
  }
};

// CUB's algorithms are called twice: without room, to learn how much they need.
template <class Algorithm>
void run_with_room(std::string_view name, const Stream& stream, const Algorithm& algorithm) {
  size_t bytes = 0;
  check(algorithm(nullptr, bytes), name);
  const Tensor room = scratch({static_cast<int64_t>(bytes)}, uint8, stream);
  check(algorithm(room.address(), bytes), name);
}

void sort_and_group(const GroupRows& op, const Stream& stream) {
  if (op.rows.numel() > INT32_MAX) fail_in("group_rows", "a card groups fewer than 2^31 rows at a time");
  const auto length = static_cast<int>(op.rows.numel());
  const Tensor sorted_room = scratch({length}, int64, stream);
  const Tensor positions_room = scratch({length}, int64, stream);
  auto* keys = op.distinct.data<uint64_t>();  // Free until the last step fills it.
  auto* sorted = sorted_room.data<uint64_t>();
  auto* positions = positions_room.data<int64_t>();
  for_each(length, NumberRows{op.rows.data<int64_t>(), op.height, keys, positions, fault_report()}, stream);
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(op.height - 1, 1))));
  run_with_room("cub::DeviceRadixSort::SortPairs", stream, [&](void* room, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(room, bytes, keys, sorted, positions, op.order.data<int64_t>(), length, 0,
                                           bits, use_stream(stream));
  });
  run_with_room("cub::DeviceSelect::UniqueByKey", stream, [&](void* room, size_t& bytes) {
    return cub::DeviceSelect::UniqueByKey(room, bytes, sorted, positions, keys, op.offsets.data<int64_t>(),
                                          op.count.data<int64_t>(), length, use_stream(stream));
  });
}

void group_rows(const GroupRows& op, const Stream& stream) {
  if (op.rows.numel() > 0) sort_and_group(op, stream);
  for_each(op.offsets.numel(), CloseOffsets{op.offsets.data<int64_t>(), op.count.data<int64_t>(), op.rows.numel()},
           stream);
}

const KernelRegistration group_rows_kernel{DeviceKind::gpu, group_rows};

}  // namespace
}  // namespace paddle_dp::cuda
