#include "executor/state/changed_rows.h"

#include <algorithm>

namespace paddle_dp {

void ChangedRows::restart(uint64_t mark) {
  mark_ = mark;
  rows_.clear();
}

std::optional<std::vector<int64_t>> ChangedRows::since(uint64_t mark, int64_t height) const {
  if (!is_recording() || mark != mark_) return std::nullopt;
  std::vector<int64_t> rows = rows_;
  std::erase_if(rows, [&](int64_t row) { return row >= height; });
  return rows;
}

void ChangedRows::drop_repeats() {
  std::ranges::sort(rows_);
  rows_.erase(std::unique(rows_.begin(), rows_.end()), rows_.end());
  most_rows_ = std::max(most_rows_, 2 * rows_.size());
}

}  // namespace paddle_dp
