#pragma once

#include <optional>

#include <paddle_dp/variable.h>

/// @file
/// Looking up the rows of a table. An id outside it is an error with the value.

namespace paddle_dp {

/// The rows `ids` of `table`, in the shape of `ids` followed by a row's. The table's gradient is a `SelectedRows`.
Variable embedding(const Variable& table, const Tensor& ids);

/// result[i][j] is the dot product of `vectors[i]` and row `ids[i][j]` of the matrix `table`, as in negative sampling.
/// It spares the copy of the rows that `embedding` makes. Its type is the table's, whose gradient is a `SelectedRows`.
Variable embedding_dot(const Variable& table, const Tensor& ids, const Variable& vectors);

enum class BagPooling { sum, mean };
struct BagOptions {
  BagPooling pooling = BagPooling::sum;
  /// An id that adds nothing to a bag, does not count in its mean, and gets no gradient.
  std::optional<int64_t> padding_id;
};
/// One row for each bag: bag `b` pools the rows `ids[offsets[b]]` up to `ids[offsets[b + 1]]`, so there is one more
/// offset than there are bags. An empty bag gives zeros. The table's gradient is a `SelectedRows`.
Variable embedding_bag(const Variable& table, const Tensor& ids, const Tensor& offsets, const BagOptions& options = {});

}  // namespace paddle_dp
