#pragma once

#include <paddle_dp/selected_rows.h>

namespace paddle_dp {

/// Rows of a table that are multiples of a few vectors: `rows[i]` gets `weights[i] * vectors[sources[i]]`.
/// It is far smaller than its `SelectedRows` where a vector serves many rows. All are float32 or float64, or int64.
struct FactoredRows {
  Tensor rows, sources, weights, vectors;
  int64_t height = 0;
};

/// As for `SelectedRows`.
SelectedRows merge_rows(const FactoredRows& factored);

}  // namespace paddle_dp
