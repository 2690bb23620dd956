#include "executor/table/table_state.h"

#include <cstring>
#include <numeric>

#include "collectives/core/lengths.h"
#include "executor/state/agreement.h"
#include "executor/table/routing.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

struct StoredCounters {
  int64_t width, state_vectors, seed, steps, evicted_by_shrink, evicted_by_limit, exported_digest, has_undo_log;
};
constexpr int64_t counter_count = sizeof(StoredCounters) / sizeof(int64_t);

// Collective: a matrix of bytes, of which this rank has `count` rows, after those of the ranks before it.
StateTensor streamed_records(const Communicator& world, int64_t count, int64_t bytes, ChangedRows& changes,
                             const std::function<void(int64_t index, std::byte* record)>& write) {
  const Lengths counts = number_of_each_rank(world, count);
  const int64_t first = std::accumulate(counts.begin(), counts.begin() + world.rank(), int64_t{0});
  return {.shape = {total_of(counts), bytes},
          .own = {TensorSlice::rows(first, count, 1), Tensor::wrap(nullptr, {count, bytes}, uint8)},
          .stream =
              [bytes, write](int64_t first_record, const Tensor& room) {
                for (int64_t i = 0; i < room.numel() / bytes; ++i)
                  write(first_record + i, room.data<std::byte>() + i * bytes);
              },
          .changes = &changes,
          .stream_row = write};
}

// Collective: gives each stored record, which starts with an id, to `take` on that id's owner.
void route_records(const Communicator& world, const NamedTable& table, const StoredTensors& stored,
                   const std::string& part, const std::function<void(const std::byte*)>& take) {
  stored.scan(table.name_of(part), [&](const Tensor& records) {
    const int64_t bytes = records.size(1);
    const Tensor own = send_to_owners(world, records).received;
    for (int64_t i = 0; i < own.size(0); ++i) {
      if (const int64_t later = i + int64_t{prefetch_distance}; later < own.size(0))
        table.rows.store.prefetch_id(id_of_record(own.data<std::byte>() + later * bytes));
      take(own.data<std::byte>() + i * bytes);
    }
    all_or_none(world, [&] { require_room_for(table); });
  });
}

void list_store(const Communicator& world, const std::string& prefix, RowStore& store, StateTensors& tensors) {
  const auto records_from = [&](RowStore::Slot first, int64_t count, int64_t bytes) {
    return streamed_records(
        world, count, bytes, store.changes_of_kind(first),
        [=, &store](int64_t index, std::byte* record) { std::memcpy(record, &store.header(first + index), bytes); });
  };
  tensors[prefix + "rows"] = records_from(0, store.rows(), store.record_bytes());
  tensors[prefix + "candidates"] = records_from(RowStore::first_candidate, store.candidates(), sizeof(RowHeader));
}

// The stored rows may be longer than the store's, whose state is then left out.
void load_store(const Communicator& world, const NamedTable& table, const StoredTensors& stored,
                const std::string& prefix, RowStore& store) {
  route_records(world, table, stored, prefix + "rows", [&](const std::byte* record) {
    std::memcpy(&store.header(store.add_row(id_of_record(record))), record, store.record_bytes());
  });
  route_records(world, table, stored, prefix + "candidates", [&](const std::byte* record) {
    std::memcpy(&store.header(store.add_candidate(id_of_record(record))), record, sizeof(RowHeader));
  });
}

Tensor read_part(const NamedTable& table, const StoredTensors& stored, const char* part) {
  return stored.below(table.name_of(part)).read_whole().at("");
}

StoredCounters counters_of(const NamedTable& table, const StoredTensors& stored) {
  const Tensor numbers = read_part(table, stored, "counters");
  require(numbers.dtype() == int64 && numbers.numel() == counter_count, "its {} cannot be read", table.name);
  return *numbers.data<StoredCounters>();
}

}  // namespace

void list_table_state(const Communicator& world, const NamedTable& table, StateTensors& tensors) {
  KeyedRows& rows = table.rows;
  RowStore& store = rows.store;
  const KeyedRows::History& history = rows.history;
  StoredCounters counters{store.width(),
                          store.state_vectors(),
                          static_cast<int64_t>(history.seed),
                          history.steps,
                          history.evicted_by_shrink,
                          history.evicted_by_limit,
                          static_cast<int64_t>(history.exported_digest),
                          rows.undo_log ? 1 : 0};
  tensors[table.name_of("counters")] = StateTensor::replicated(Tensor::wrap(&counters, {counter_count}, int64).clone());
  tensors[table.name_of("pass_ends")] = StateTensor::replicated(Tensor::from(history.pass_ends));
  tensors[table.name_of("decays")] = StateTensor::replicated(Tensor::from(history.decays));

  list_store(world, table.name_of(""), store, tensors);
  tensors[table.name_of("rows")].stream_is_finite = rows.is_finite;
  if (rows.undo_log) list_store(world, table.name_of("undo_"), *rows.undo_log, tensors);
  tensors[table.name_of("removed")] = streamed_records(
      world, std::ssize(rows.removed), sizeof(uint64_t), rows.changes_of_removed,
      [&rows](int64_t index, std::byte* record) { std::memcpy(record, &rows.removed[index], sizeof(uint64_t)); });
}

void require_tables_fit(std::span<const NamedTable> tables, const StoredTensors& stored) {
  for (const NamedTable& table : tables) {
    for (const char* part : {"counters", "pass_ends", "decays"})
      require(stored.entries.contains(table.name_of(part)), "it has no keyed table {}", table.name);
    const StoredCounters counters = counters_of(table, stored);
    require(counters.width == table.rows.store.width(), "its {} has the width {}, and this run's has {}", table.name,
            counters.width, table.rows.store.width());
    const auto has_records = [&](const std::string& part, int64_t bytes) {
      const auto entry = stored.entries.find(table.name_of(part));
      return entry != stored.entries.end() && entry->second.dtype == uint8 && entry->second.shape.rank() == 2 &&
             entry->second.shape[1] == bytes;
    };
    const auto has_store = [&](const std::string& prefix) {
      return has_records(prefix + "rows", RowStore::record_bytes(counters.width, counters.state_vectors)) &&
             has_records(prefix + "candidates", sizeof(RowHeader));
    };
    require(counters.state_vectors >= 0 && counters.state_vectors < INT16_MAX && has_store("") &&
                (counters.has_undo_log == 0 || has_store("undo_")) && has_records("removed", sizeof(uint64_t)),
            "its {} cannot be read", table.name);
  }
  const auto count =
      std::ranges::count_if(stored.entries, [](const auto& entry) { return entry.first.ends_with("counters"); });
  require(count == std::ssize(tables), "it has {} keyed table(s), and this model has {}", count, tables.size());
}

void load_table_state(const Communicator& world, const NamedTable& table, const StoredTensors& stored, StoredUse use) {
  require_ranks_of(table.rows, world);
  const StoredCounters counters = counters_of(table, stored);
  KeyedRows& rows = table.rows;
  rows.clear();
  rows.history = {static_cast<uint64_t>(counters.seed),
                  counters.steps,
                  read_part(table, stored, "pass_ends").to_vector<int64_t>(),
                  counters.evicted_by_shrink,
                  counters.evicted_by_limit,
                  static_cast<uint64_t>(counters.exported_digest),
                  read_part(table, stored, "decays").to_vector<float>()};
  const int64_t state_vectors = rows.store.state_vectors();
  rows.store.reset_state(use == StoredUse::weights ? 0 : counters.state_vectors);
  load_store(world, table, stored, "", rows.store);
  if (use == StoredUse::weights && state_vectors > 0) rows.store.reset_state(state_vectors);
  if (use != StoredUse::resuming) return rows.mark_exported(rows.digest(world));
  if (counters.has_undo_log != 0) {
    rows.start_undo_log();
    load_store(world, table, stored, "undo_", *rows.undo_log);
  }
  route_records(world, table, stored, "removed",
                [&](const std::byte* record) { rows.removed.push_back(id_of_record(record)); });
}

void require_room_for(const NamedTable& table) {
  table.rows.watch_memory(0.25);
  require<DeviceError>(
      !table.rows.is_short_of_memory,
      "the keyed table {} does not fit in memory, which has run short at {} of a rank's rows; use more hosts",
      table.name, table.rows.store.rows());
}

}  // namespace paddle_dp
