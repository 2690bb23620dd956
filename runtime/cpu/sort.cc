#include "runtime/kernels/sort.h"

#include <vector>

#include "runtime/cpu/parallel.h"

namespace paddle_dp {
namespace {

// A key above its column, so that one comparison of integers also breaks ties.
template <class T>
using SortEntry = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

// Leaves in `entries` the first `count` of the row, sorted. When few are wanted, most values cost one comparison with
// the worst key that can still be among them.
template <class T>
void sort_row(std::span<const T> row, int64_t count, bool descending, std::vector<SortEntry<T>>& entries) {
  const auto keep_best = [&] {
    std::nth_element(entries.begin(), entries.begin() + count - 1, entries.end());
    entries.resize(count);
    return static_cast<SortKey<T>>(entries.back() >> 32U);
  };
  const auto entry = [](SortKey<T> key, size_t column) { return SortEntry<T>{key} << 32U | column; };
  const size_t room = std::min<size_t>(3 * count + 8, row.size());
  entries.resize(room);
  for (size_t column = 0; column < room; ++column) entries[column] = entry(sort_key(row[column], descending), column);
  SortKey<T> limit = room < row.size() ? keep_best() : 0;
  for (size_t column = room; column < row.size(); ++column) {
    const SortKey<T> key = sort_key(row[column], descending);
    if (key >= limit) [[likely]]
      continue;
    entries.push_back(entry(key, column));
    if (entries.size() == room) limit = keep_best();
  }
  if (std::ssize(entries) > count) keep_best();
  std::ranges::sort(entries);
}

template <class T>
void sort_rows_of(const SortRows& op) {
  const int64_t length = op.input.size(1);
  const int64_t count = op.positions.size(1);
  parallel_for(op.input.size(0), 4 * length, [&](int64_t first, int64_t last) {
    std::vector<SortEntry<T>> entries;
    for (int64_t row = first; row < last; ++row) {
      sort_row<T>({op.input.data<T>() + row * length, static_cast<size_t>(length)}, count, op.descending, entries);
      std::ranges::transform(entries, op.positions.data<int64_t>() + row * count,
                             [](SortEntry<T> entry) { return static_cast<uint32_t>(entry); });
    }
  });
}

void sort_rows(const SortRows& op, const Stream& /*stream*/) {
  if (op.input.dtype() == int64) return sort_rows_of<int64_t>(op);
  op.input.dtype() == float64 ? sort_rows_of<double>(op) : sort_rows_of<float>(op);
}

const KernelRegistration sort_kernel{DeviceKind::cpu, sort_rows};

}  // namespace
}  // namespace paddle_dp
