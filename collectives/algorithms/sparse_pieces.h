#pragma once

#include <paddle_dp/collectives.h>

#include "runtime/core/row_groups.h"

namespace paddle_dp {

/// Collective: the sparse sum of two or three ranks that have a common room. `groups` are those of this rank's `table`
/// of unmerged rows, and `counts` each rank's number of groups. The result comes piece by piece: each rank merges its
/// rows of a piece into the room, and all add them up from there. So the room stays small.
SelectedRows sum_piece_by_piece(const Communicator& world, const RowGroups& groups, const Tensor& table,
                                const Lengths& counts, int64_t height);

}  // namespace paddle_dp
