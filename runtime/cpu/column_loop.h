#pragma once

#include <algorithm>
#include <array>

#include "runtime/cpu/channel_blocks.h"
#include "runtime/cpu/sum_loop.h"

namespace paddle_dp {

/// A contiguous matrix, and where its columns' sums go.
template <class T>
struct SummedMatrix {
  const T* input;
  const double* centres;
  double *plain, *products;
  int64_t rows, columns;
};

/// For each column, with d = input - centre: the sums of `factor(element, column, d)` and of that times d. `factor` is
/// given each element's number, and may be called for it twice. It can be inlined only if the lambdas here are inlined
/// first, since they are not compiled for its instruction set.
template <class T, class Factor>
__attribute__((always_inline)) inline void sum_columns(const SummedMatrix<T> m, const Factor& factor) {
  if (m.columns == 1) {
    const auto gap = [&, centre = *m.centres](int64_t i) { return m.input[i] - centre; };
    *m.plain = sum_of<double>(
        m.rows, [&](int64_t i) __attribute__((always_inline)) { return factor(i, 0, gap(i)); });
    *m.products = sum_of<double>(
        m.rows, [&](int64_t i) __attribute__((always_inline)) { return factor(i, 0, gap(i)) * gap(i); });
    return;
  }
  constexpr int64_t rows_in_cache = 64;
  std::fill_n(m.plain, m.columns, 0);
  std::fill_n(m.products, m.columns, 0);
  for (int64_t top = 0; top < m.rows; top += rows_in_cache) {
    const int64_t end = std::min(top + rows_in_cache, m.rows) * m.columns;
    for_channel_blocks(
        m.columns, [&](int64_t column, auto width) __attribute__((always_inline)) {
          std::array<double, width> plain{};
          std::array<double, width> products{};
          for (int64_t at = top * m.columns + column; at < end; at += m.columns) {
            for_lanes(
                width, [&](int64_t c) __attribute__((always_inline)) {
                  const double gap = m.input[at + c] - m.centres[column + c];
                  const double term = factor(at + c, column + c, gap);
                  plain[c] += term;
                  products[c] += term * gap;
                });
          }
          for_lanes(width, [&](int64_t c) { m.plain[column + c] += plain[c], m.products[column + c] += products[c]; });
        });
  }
}

}  // namespace paddle_dp
