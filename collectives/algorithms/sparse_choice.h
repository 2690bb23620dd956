#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include <paddle_dp/collectives.h>

namespace paddle_dp {

enum class SparseAlgorithm {
  gather,  ///< Every rank fetches all rows and merges them.
  owners,  ///< Each rank merges one range of rows, and all fetch the results.
  dense,   ///< A dense all_reduce over the rows that any rank has touched.
};

/// `counts` holds each rank's number of distinct rows. With P ranks of k rows and U rows in the result, a rank receives
/// (P - 1) k rows by gathering, about k + U through owners, and about 2 U, with no merging, when it goes dense.
/// `calls_are_cheap` in shared memory. There the dense algorithm works in the cache, and gathering through memory.
inline SparseAlgorithm choose_sparse_algorithm(const Lengths& counts, int64_t height, int64_t row_bytes,
                                               bool calls_are_cheap) {
  constexpr int64_t worth_more_rounds = 256 << 10;
  constexpr int64_t cache_bytes = 4 << 20;
  const int64_t ranks = std::ssize(counts);
  const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  if (total / ranks > height / 2) return SparseAlgorithm::dense;
  if (calls_are_cheap && ranks <= 2 && total * row_bytes > cache_bytes) return SparseAlgorithm::dense;
  return ranks <= 2 || total * row_bytes <= worth_more_rounds ? SparseAlgorithm::gather : SparseAlgorithm::owners;
}

/// How many rows the dense algorithm adds up before it sends them, where a call costs less than a trip to memory.
inline int64_t rows_that_stay_in_cache(int64_t row_bytes) { return (512 << 10) / std::max<int64_t>(row_bytes, 1) + 1; }

}  // namespace paddle_dp
