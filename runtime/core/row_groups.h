#pragma once

#include <paddle_dp/selected_rows.h>

namespace paddle_dp {

/// The outputs of `GroupRows`, cut to the groups that there are.
struct RowGroups {
  Tensor order, distinct, offsets;
};

/// Waits for a card, to learn how many groups there are.
RowGroups group_equal_rows(const Tensor& rows, int64_t height);

/// Throws `InvalidArgument` unless `sparse` has the types and shapes that `SelectedRows` describes.
void require_well_formed(const SelectedRows& sparse);

/// Adds `sparse` to a contiguous tensor of its dense shape and its type. Unlike `merge_rows`, it does not wait for a
/// card.
void add_rows(const Tensor& dense, const SelectedRows& sparse);

}  // namespace paddle_dp
