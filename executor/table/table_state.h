#pragma once

#include "executor/state/state_tensors.h"
#include "executor/table/keyed_rows.h"

// A keyed table as tensors of a checkpoint. docs/formats.md describes them.
namespace paddle_dp {

/// Collective. The ids are streamed from the table, which must not change until they have been read.
void list_table_state(const Communicator& world, const NamedTable& table, StateTensors& tensors);

/// Throws `InvalidArgument` unless `stored` has exactly these tables, with their widths.
void require_tables_fit(std::span<const NamedTable> tables, const StoredTensors& stored);

/// A new run starts its deltas from the table as it loads it, and one that takes only `weights` starts its optimizer
/// afresh.
enum class StoredUse : uint8_t { weights, continuing, resuming };

/// Collective: replaces the table's contents, and sends each id to its owner among these ranks.
void load_table_state(const Communicator& world, const NamedTable& table, const StoredTensors& stored, StoredUse use);

/// While loading: throws if this rank is running out of memory.
void require_room_for(const NamedTable& table);

}  // namespace paddle_dp
