#include "runtime/kernels/select.h"

#include <bit>

namespace paddle_dp {
namespace {

uint32_t magnitude_of(float value) { return std::bit_cast<uint32_t>(value) & magnitude_bits; }

// The `rank`-th largest, from 1. It reorders them.
uint32_t nth_largest(std::span<uint32_t> magnitudes, int64_t rank) {
  std::nth_element(magnitudes.begin(), magnitudes.begin() + rank - 1, magnitudes.end(), std::greater{});
  return magnitudes[rank - 1];
}

// A magnitude that somewhat more than `wanted` values are likely to reach, judged from a sample.
uint32_t likely_floor(std::span<const float> values, int64_t wanted, uint32_t* room) {
  constexpr int64_t stride = 61;  // A prime, so that it does not stay in one column of a matrix.
  const int64_t sampled = std::ssize(values) / stride;
  const int64_t rank = wanted / stride * 5 / 4 + 16;
  if (rank > sampled) return 0;
  for (int64_t i = 0; i < sampled; ++i) room[i] = magnitude_of(values[i * stride]);
  return nth_largest({room, static_cast<size_t>(sampled)}, rank);
}

int64_t list_from_floor(std::span<const float> values, uint32_t floor, int64_t* positions) {
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (magnitude_of(values[i]) >= floor) positions[count++] = i;
  }
  return count;
}

void select_largest(const SelectLargest& op, const Stream& /*stream*/) {
  const int64_t wanted = op.positions.numel();
  if (wanted == 0) return;
  const auto values = op.values.values<const float>();
  const Tensor candidates_room = Tensor::empty(op.values.shape(), int64);
  const Tensor magnitudes_room = Tensor::empty(op.values.shape(), int32);
  auto* candidates = candidates_room.data<int64_t>();
  auto* magnitudes = magnitudes_room.data<uint32_t>();
  int64_t count = list_from_floor(values, likely_floor(values, wanted, magnitudes), candidates);
  if (count < wanted) count = list_from_floor(values, 0, candidates);

  for (int64_t i = 0; i < count; ++i) magnitudes[i] = magnitude_of(values[candidates[i]]);
  const uint32_t least = nth_largest({magnitudes, static_cast<size_t>(count)}, wanted);
  int64_t ties_left = std::count(magnitudes, magnitudes + wanted, least);
  auto* chosen = op.positions.data<int64_t>();
  for (const int64_t position : std::span(candidates, count)) {
    const uint32_t magnitude = magnitude_of(values[position]);
    if (magnitude > least || (magnitude == least && ties_left-- > 0)) *chosen++ = position;
  }
}

const KernelRegistration select_kernel{DeviceKind::cpu, select_largest};

}  // namespace
}  // namespace paddle_dp
