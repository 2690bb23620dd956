#pragma once

#include <algorithm>
#include <cstring>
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

/// `memcpy`, but without its call for the short rows that are common, where that would cost more than the copy.
inline void copy_row(void* to, const void* from, int64_t bytes) {
  constexpr int64_t piece = 16, longest_short_row = 128;
  const auto copy = [&](int64_t at, size_t count) {
    std::memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, count);
  };
  if (bytes == sizeof(float)) return copy(0, sizeof(float));
  if (bytes == sizeof(int64_t)) return copy(0, sizeof(int64_t));
  if (bytes < piece || bytes > longest_short_row) return copy(0, bytes);
  for (int64_t at = 0; at < bytes; at += piece) copy(std::min(at, bytes - piece), piece);
}

/// Rows lie far apart in a table, so the processor cannot guess the next one: loops ask this many rows ahead.
inline constexpr int64_t rows_ahead = 8;

/// GCC sees no effect in a function that only prefetches, and drops the calls to it, unless it calls this too.
inline void keep_prefetches() { asm volatile(""); }

inline void prefetch_row(const void* row, int64_t bytes) {
  constexpr int64_t line = 64;
  const auto into_line = static_cast<int64_t>(reinterpret_cast<uintptr_t>(row) % line);
  for (int64_t offset = -into_line; offset < std::min(bytes, 16 * line); offset += line) {
    __builtin_prefetch(static_cast<const std::byte*>(row) + offset);
  }
  keep_prefetches();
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
