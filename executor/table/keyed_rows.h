#pragma once

#include <paddle_dp/keyed_table.h>

#include "executor/table/row_store.h"

namespace paddle_dp {

/// What a `KeyedTable` is on one rank. Its parameter holds it.
class KeyedRows {
 public:
  KeyedRows(const Communicator& its_world, int64_t width, uint64_t seed, KeyedTableOptions its_options);

  /// The part of the state that is the same on all ranks.
  struct History {
    uint64_t seed = 0;
    /// Applied steps, now and at the end of each pass.
    int64_t steps = 0;
    std::vector<int64_t> pass_ends{};
    int64_t evicted_by_shrink = 0, evicted_by_limit = 0;
    /// The `digest` at the last export, and the decays since.
    uint64_t exported_digest = 0;
    std::vector<float> decays{};
  };

  /// Whether an id without a row gets one in a step that shows it `new_shows` times.
  bool admits(RowHeader counts, float new_shows) const;
  void write_initial_values(uint64_t id, float* values) const;
  /// Forgets every id.
  void clear();

  /// Collective.
  KeyedTableSize size(const Communicator& ranks) const;
  /// Collective: `RowStore::digest` of all ranks' rows.
  uint64_t digest(const Communicator& ranks) const;
  /// Makes the next delta start from the table as it is now, whose `digest` is given.
  void mark_exported(uint64_t digest_now);
  /// Removes the ids that `should_go`, and notes them for the next delta. Returns how many had rows.
  int64_t evict_if(const std::function<bool(RowStore::Slot)>& should_go);

  /// As in `KeyedTable`.
  void start_undo_log();
  void undo();
  /// Call it before a step changes the id, whose `slot` need not be a row's.
  void note_for_undo(uint64_t id, RowStore::Slot slot);

  /// Call it after adding or removing ids. It sets `is_short_of_memory` while there is still room to write a
  /// checkpoint. `part_of_reserve` is below 1 while loading, so that such a checkpoint can be loaded again, and then
  /// cut down.
  void watch_memory(double part_of_reserve = 1);

  const Communicator world;
  const KeyedTableOptions options;
  RowStore store;
  History history;
  /// This rank's ids that were in the last export, and have been evicted since.
  std::vector<uint64_t> removed;
  ChangedRows changes_of_removed;
  /// Rows as they were. An id that had no row is a candidate here.
  std::optional<RowStore> undo_log;
  /// False once an update has overflowed on this rank.
  bool is_finite = true;
  bool is_short_of_memory = false;
  /// The living pulls. Lookups go to the last.
  std::vector<RowPull*> pulls;

 private:
  void evict(RowStore::Slot slot);

  int64_t bytes_at_last_look_ = 0;
};

/// A keyed table of a model.
struct NamedTable {
  /// Of its parameter, such as "users.weight".
  std::string name;
  KeyedRows& rows;

  /// Such as "users.ids".
  std::string name_of(std::string_view part) const;
};

std::vector<NamedTable> keyed_tables_of(const nn::Module& model);

/// The name of a part of the table whose parameter has the name `weight`.
std::string table_part_name(std::string_view weight, std::string_view part);

/// Throws unless `ranks` are those that the table was made on.
void require_ranks_of(const KeyedRows& table, const Communicator& ranks);

}  // namespace paddle_dp
