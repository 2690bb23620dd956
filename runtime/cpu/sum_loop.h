#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace paddle_dp {

/// The sum of `term(i)` over [0, count). Sixteen running sums let the loop vectorise, and fix its order on every
/// processor. GCC would unroll the short loops before it vectorises them, hence the pragmas.
template <class T, class Term>
__attribute__((always_inline)) inline T sum_of(int64_t count, const Term& term) {
  constexpr int64_t lanes = 16;
  std::array<T, lanes> sums{};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
#pragma GCC unroll 1
    for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += term(i + lane);
  }
  T rest = 0;
  for (; i < count; ++i) rest += term(i);
#pragma GCC unroll 1
  for (int64_t lane = 0; lane < 4; ++lane)
    sums[lane] = (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest;
}

/// As `sum_of`, but adds blocks in `Total`, so that the error of a long float sum stays small.
template <class T, class Total, class Term>
__attribute__((always_inline)) inline Total long_sum_of(int64_t count, const Term& term) {
  constexpr int64_t block = 2048;
  Total total = 0;
  for (int64_t first = 0; first < count; first += block) {
    total += sum_of<T>(std::min(block, count - first), [&](int64_t i) { return term(first + i); });
  }
  return total;
}

}  // namespace paddle_dp
