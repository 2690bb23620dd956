#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace paddle_dp {

/// Which rows of a large matrix have been written or added, so that a snapshot need not copy the others. It records
/// nothing until it has a reader.
class ChangedRows {
 public:
  bool is_recording() const { return mark_ != 0; }
  void add(int64_t row) {
    if (!is_recording() || (!rows_.empty() && rows_.back() == row)) return;
    rows_.push_back(row);
    if (rows_.size() > most_rows_) drop_repeats();
  }
  void add_all() { *this = {}; }

  /// Forgets the changes so far. The `mark` is not 0, and no other reader uses it.
  void restart(uint64_t mark);
  /// The changed rows below `height`, some perhaps twice. Nothing if any may have changed since that restart.
  std::optional<std::vector<int64_t>> since(uint64_t mark, int64_t height) const;

 private:
  void drop_repeats();

  uint64_t mark_ = 0;
  std::vector<int64_t> rows_;
  size_t most_rows_ = 1 << 20;
};

}  // namespace paddle_dp
