#pragma once

#include <algorithm>
#include <cstdint>

#include <paddle_dp/collectives.h>

#include "collectives/core/lengths.h"

namespace paddle_dp {

enum class SparseAlgorithm {
  gather,  ///< Every rank fetches all rows and merges them.
  owners,  ///< Each rank merges one range of rows, and all fetch the results.
  dense,   ///< A dense all_reduce over the rows that any rank has touched.
  pieces,  ///< As `gather`, but a piece at a time through the common room.
};

/// `counts` holds each rank's number of distinct rows. With P ranks of k rows and U rows in the result, a rank receives
/// (P - 1) k rows by gathering, about k + U through owners, and about 2 U, with no merging, when it goes dense.
inline SparseAlgorithm choose_sparse_algorithm(const Lengths& counts, int64_t height, int64_t row_bytes,
                                               bool has_common_room) {
  constexpr int64_t worth_more_rounds = 256 << 10;
  const int64_t ranks = std::ssize(counts);
  const int64_t total = total_of(counts);
  if (total / ranks > height / 2) return SparseAlgorithm::dense;
  if (has_common_room && ranks <= 3) return SparseAlgorithm::pieces;
  return ranks <= 2 || total * row_bytes <= worth_more_rounds ? SparseAlgorithm::gather : SparseAlgorithm::owners;
}

/// The rows of the result in one piece.
inline int64_t rows_in_a_piece(int64_t row_bytes) { return (1 << 20) / std::max<int64_t>(row_bytes, 1) + 1; }

}  // namespace paddle_dp
