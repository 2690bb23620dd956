#pragma once

#include "executor/table/keyed_rows.h"

// The two ways in which ids leave a table. Both are collective, and choose by an id's own counts and by sums over all
// ranks, so the same ids go on any number of ranks.
namespace paddle_dp {

/// As `KeyedTable::shrink`.
int64_t end_pass(const Communicator& world, KeyedRows& table, const ShrinkOptions& options);

/// Evicts the coldest ids if the table is over its `max_bytes`.
void keep_within_limit(const Communicator& world, KeyedRows& table);

}  // namespace paddle_dp
