#pragma once

#include "executor/table/owned_rows.h"
#include "executor/table/routing.h"

namespace paddle_dp {

/// The rows that one rank needs for some batches, fetched from their owners. While it exists, lookups read it.
///
/// A rank asks for each of its ids once, so an id costs the same however often it appears. A reproducible step asks
/// once for each sample group. An owner then gets a gradient from each group, in the order of the groups, on any number
/// of ranks.
class RowPull {
 public:
  /// Collective. If something else can do the work, the rows are still on their way when it returns.
  RowPull(const Communicator& world, KeyedRows& table, std::span<const Batch> parts, PullPurpose purpose);
  ~RowPull();
  RowPull(const RowPull&) = delete;
  RowPull& operator=(const RowPull&) = delete;

  bool trains() const { return purpose_ != PullPurpose::reading; }
  /// On the communicator's device: the pulled rows' values, and their shows and clicks.
  const Tensor& values();
  const Tensor& counts();
  /// Where `ids` are in those, in the shape of `ids`. Throws for an id that has not been pulled.
  Tensor places_of(const Tensor& ids, int sample_group) const;

  /// Collective: sends the gradient of `values()`, if any, to the owners. Returns that of `owned()`.
  Tensor push(const Gradient& gradient) const;
  OwnedRows& owned() { return *owned_; }

 private:
  struct Requests;
  const Tensor& arrived(Tensor& answers);

  Communicator world_;
  KeyedRows& table_;
  PullPurpose purpose_;
  std::unique_ptr<Requests> requests_;
  RoutedRecords routed_;
  std::optional<OwnedRows> owned_;
  Tensor values_, counts_;
  std::vector<Work> transfers_;
};

/// The continuous value model's two features, from [bags, 2] shows and clicks.
Tensor cvm_of_counts(const Variable& counts);

}  // namespace paddle_dp
