#pragma once

#include <paddle_dp/selected_rows.h>

#include "executor/table/keyed_rows.h"

namespace paddle_dp {

/// One rank's demand for one id, with what its samples add to the id's counts.
struct RowRequest {
  uint64_t id = 0;
  uint32_t shows = 0, clicks = 0;
};

enum class PullPurpose : uint8_t {
  reading,
  training,
  /// Every sum is made in an order that does not depend on the ranks.
  reproducible_training
};

/// The owner's side of a pull: a copy of the rows that the ranks have asked this one for, each once. For training, it
/// includes the rows of the ids that the step admits. The table changes only in `commit`.
class OwnedRows {
 public:
  OwnedRows(KeyedRows& table, std::span<const RowRequest> requests, PullPurpose purpose);

  int64_t size() const { return std::ssize(admitted_); }
  /// On the CPU, a row for each request: its values, or its shows and clicks from before the step.
  Tensor values_for_requests() const { return for_requests(vectors_[0]); }
  Tensor counts_for_requests() const { return for_requests(counts_); }
  /// [size(), width], from a gradient for each request. They are added in the order of the requests.
  Tensor sum_of(const Tensor& gradients) const;

  /// [size(), width] on the CPU, for the caller to update: the values and, for training, each vector of state.
  std::vector<Tensor> values_and_state() const;
  /// Writes those to the table, and adds the requests to the counts.
  void commit();

 private:
  struct Demand {
    RowRequest request;
    RowStore::Slot slot = RowStore::absent;
  };

  Tensor for_requests(const Tensor& rows) const;
  void count(RowStore::Slot slot, const RowRequest& request);

  KeyedRows& table_;
  std::vector<Demand> admitted_, waiting_;
  // Each has a row for each admitted id, and then one of zeros for all the others.
  std::vector<Tensor> vectors_;  // The values, and then the state.
  Tensor counts_;
  Tensor row_of_request_;
};

/// [height, width] on the CPU: for each row, the sum of the `terms` that `rows` gives it, added in their order. It
/// spares the sort that `merge_rows` takes, since nearly every row has a term.
Tensor sum_by_row(const Tensor& rows, const Tensor& terms, int64_t height);

}  // namespace paddle_dp
