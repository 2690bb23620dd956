#pragma once

#include <algorithm>
#include <span>

#include "runtime/kernels/rows.h"

namespace paddle_dp {

/// The row numbers, after making sure that each lies in [0, height).
inline std::span<const int64_t> checked_rows(const Tensor& rows, int64_t height) {
  const auto numbers = rows.values<const int64_t>();
  uint64_t signs = 0;  // A loop without a branch vectorises.
  for (const uint64_t row : numbers) signs |= row | (height - 1 - row);
  if (static_cast<int64_t>(signs) >= 0) return numbers;
  fail_outside_table(*std::ranges::find_if(numbers, [&](int64_t row) { return row < 0 || row >= height; }), height);
}

/// Rows lie far apart in a table, so the processor cannot guess the next one: loops ask this many rows ahead.
inline constexpr int64_t rows_ahead = 8;

inline void prefetch_row(const void* row, int64_t bytes) {
  constexpr int64_t line = 64;
  for (int64_t offset = 0; offset < std::min(bytes, 16 * line); offset += line) {
    __builtin_prefetch(static_cast<const std::byte*>(row) + offset);
  }
}

/// For a row that will be overwritten. If another core has read it, taking it back is as slow as a read from memory.
inline void prefetch_row_to_write(void* row, int64_t bytes) {
  constexpr int64_t line = 64;
  for (int64_t offset = 0; offset < std::min(bytes, 16 * line); offset += line) {
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(static_cast<const char*>(row)[offset]));  // The builtin needs a compiler flag for it.
#else
    __builtin_prefetch(static_cast<const std::byte*>(row) + offset, 1);
#endif
  }
}

}  // namespace paddle_dp
