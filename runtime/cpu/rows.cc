#include "runtime/kernels/rows.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "runtime/cpu/parallel.h"
#include "runtime/cpu/row_access.h"

namespace paddle_dp {
namespace {

void gather_rows(const GatherRows& op, const Stream& /*stream*/) {
  const auto rows = checked_rows(op.rows, op.table.size(0));
  const int64_t bytes = op.table.size(1) * size_of(op.table.dtype());
  const auto* table = op.table.data<std::byte>();
  parallel_for(std::ssize(rows), op.table.size(1), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      if (i + rows_ahead < last) prefetch_row(table + rows[i + rows_ahead] * bytes, bytes);
      if (i + rows_ahead < last) prefetch_row_to_write(op.output.data<std::byte>() + (i + rows_ahead) * bytes, bytes);
      copy_row(op.output.data<std::byte>() + i * bytes, table + rows[i] * bytes, bytes);
    }
  });
}

void scatter_rows(const ScatterRows& op, const Stream& /*stream*/) {
  const auto rows = checked_rows(op.rows, op.table.size(0));
  const int64_t bytes = op.table.size(1) * size_of(op.table.dtype());
  parallel_for(std::ssize(rows), op.table.size(1), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      if (i + rows_ahead < last) {
        prefetch_row_to_write(op.table.data<std::byte>() + rows[i + rows_ahead] * bytes, bytes);
        prefetch_row(op.values.data<std::byte>() + (i + rows_ahead) * bytes, bytes);
      }
      copy_row(op.table.data<std::byte>() + rows[i] * bytes, op.values.data<std::byte>() + i * bytes, bytes);
    }
  });
}

// A stable radix sort of `keys` by their `bits` bits from `lowest` on. Returns `keys` or `spare`, whichever holds the
// result.
uint64_t* sort_by_bits(uint64_t* keys, uint64_t* spare, int64_t count, int lowest, int bits) {
  constexpr int widest_digit = 11;
  const int passes = (bits + widest_digit - 1) / widest_digit;
  const int digit_bits = (bits + passes - 1) / passes;
  const uint64_t mask = (uint64_t{1} << digit_bits) - 1;
  for (int shift = lowest; shift < lowest + bits; shift += digit_bits) {
    std::array<int64_t, 1 << widest_digit> starts{};
    for (const uint64_t key : std::span(keys, count)) ++starts[key >> shift & mask];
    std::exclusive_scan(starts.begin(), starts.begin() + mask + 1, starts.begin(), int64_t{0});
    for (const uint64_t key : std::span(keys, count)) spare[starts[key >> shift & mask]++] = key;
    std::swap(keys, spare);
  }
  return keys;
}

// Fills `order` with the positions, stably sorted by row, and `sorted` with their rows. A key holds a row above its
// position, so that no pass has to look a row up. Rows too large for that are sorted piece by piece.
void sort_positions(std::span<const int64_t> rows, int64_t height, int64_t* order, int64_t* sorted) {
  const int64_t count = std::ssize(rows);
  std::iota(order, order + count, 0);
  std::copy(rows.begin(), rows.end(), sorted);
  if (std::is_sorted(rows.begin(), rows.end())) return;
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(height - 1)));
  const auto position_bits = static_cast<int>(std::bit_width(rows.size()));
  const int room = 64 - position_bits;
  auto* keys = reinterpret_cast<uint64_t*>(order);
  for (int done = 0; done < row_bits; done += room) {
    for (int64_t i = 0; i < count; ++i) keys[i] |= static_cast<uint64_t>(sorted[i]) >> done << position_bits;
    const uint64_t* result =
        sort_by_bits(keys, reinterpret_cast<uint64_t*>(sorted), count, position_bits, std::min(room, row_bits - done));
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t key = result[i];
      order[i] = static_cast<int64_t>(key & ((uint64_t{1} << position_bits) - 1));
      sorted[i] = row_bits <= room ? static_cast<int64_t>(key >> position_bits) : rows[order[i]];
    }
  }
}

void group_rows(const GroupRows& op, const Stream& /*stream*/) {
  const auto rows = checked_rows(op.rows, op.height);
  auto* order = op.order.data<int64_t>();
  auto* distinct = op.distinct.data<int64_t>();
  auto* offsets = op.offsets.data<int64_t>();
  sort_positions(rows, op.height, order, distinct);
  int64_t count = 0;
  int64_t previous = -1;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const int64_t row = distinct[i];
    distinct[count] = row;
    offsets[count] = i;
    count += row != previous ? 1 : 0;
    previous = row;
  }
  std::fill(offsets + count, offsets + rows.size() + 1, std::ssize(rows));
  *op.count.data<int64_t>() = count;
}

void group_of_position(const GroupOfPosition& op, const Stream& /*stream*/) {
  const auto sorted = op.sorted.values<const int64_t>();
  auto* groups = op.output.data<int64_t>();
  const int64_t count = op.output.numel();
  // Marking where each group starts and taking a running maximum has no branch that the data decide.
  std::fill_n(groups, count, 0);
  for (int64_t group = 1; group < std::ssize(sorted) && sorted[group] < count && count > 0; ++group) {
    groups[std::max<int64_t>(sorted[group], 0)] = group;
  }
  std::partial_sum(groups, groups + count, groups, [](int64_t a, int64_t b) { return std::max(a, b); });
}

const KernelRegistration row_kernels[] = {{DeviceKind::cpu, gather_rows},
                                          {DeviceKind::cpu, scatter_rows},
                                          {DeviceKind::cpu, group_rows},
                                          {DeviceKind::cpu, group_of_position}};

}  // namespace
}  // namespace paddle_dp
