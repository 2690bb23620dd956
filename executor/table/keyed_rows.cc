#include "executor/table/keyed_rows.h"

#include <cstring>

#include "executor/state/agreement.h"
#include "executor/table/id_hash.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

int64_t bytes_of(const RowStore& store) {
  return store.rows() * store.bytes_of_row() + store.candidates() * RowStore::bytes_of_candidate();
}

}  // namespace

KeyedRows::KeyedRows(const Communicator& its_world, int64_t width, uint64_t seed, KeyedTableOptions its_options)
    : world(its_world), options(std::move(its_options)), store(width, world.size()), history{seed} {}

bool KeyedRows::admits(RowHeader counts, float new_shows) const {
  counts.shows += new_shows;
  return counts.shows >= static_cast<float>(options.min_count) &&
         counts.score() >= static_cast<float>(options.min_score);
}

// SplitMix64, started from the seed and the id. It needs less set-up for each row than a `Generator`.
void KeyedRows::write_initial_values(uint64_t id, float* values) const {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const auto unit = static_cast<float>(options.initial_range) / (1U << 23U);
  uint64_t counter = hash_of_id(id ^ history.seed);
  for (int64_t i = 0; i < store.width(); ++i)
    values[i] = static_cast<float>(static_cast<int64_t>(hash_of_id(counter += golden_ratio)) >> 40) * unit;
}

void KeyedRows::clear() {
  require(pulls.empty(), "a keyed table cannot be loaded while a step or a PulledRows is using it");
  const int64_t state_vectors = store.state_vectors();
  store = RowStore(store.width(), world.size());
  store.reset_state(state_vectors);
  history = {history.seed};
  removed.clear();
  changes_of_removed.add_all();
  undo_log.reset();
  is_finite = true;
  is_short_of_memory = false;
  bytes_at_last_look_ = 0;
}

KeyedTableSize KeyedRows::size(const Communicator& ranks) const {
  KeyedTableSize size{.evicted_by_shrink = history.evicted_by_shrink, .evicted_by_limit = history.evicted_by_limit};
  for (const auto& [rows, candidates, bytes, undo_log_bytes] : value_of_each_rank(
           ranks, std::array{store.rows(), store.candidates(), bytes_of(store), undo_log ? bytes_of(*undo_log) : 0})) {
    size.rows += rows;
    size.candidates += candidates;
    size.bytes += bytes;
    size.undo_log_bytes += undo_log_bytes;
    size.rows_of_ranks.push_back(rows);
  }
  return size;
}

uint64_t KeyedRows::digest(const Communicator& ranks) const { return sum_over_ranks(ranks, store.digest()); }

void KeyedRows::mark_exported(uint64_t digest_now) {
  for (RowStore::Slot row = 0; row < store.rows(); ++row) {
    store.header(row).is_exported = 1;
    store.header(row).is_changed = 0;
  }
  store.note_change_of_all();
  history.exported_digest = digest_now;
  history.decays.clear();
  removed.clear();
}

void KeyedRows::evict(RowStore::Slot slot) {
  if (store.header(slot).is_exported != 0) {
    changes_of_removed.add(std::ssize(removed));
    removed.push_back(store.header(slot).id());
  }
  store.remove(slot);
}

int64_t KeyedRows::evict_if(const std::function<bool(RowStore::Slot)>& should_go) {
  const int64_t rows_before = store.rows();
  store.for_each([&](RowStore::Slot slot) {
    if (!should_go(slot)) return;
    if (RowStore::is_row(slot)) note_for_undo(store.header(slot).id(), slot);
    evict(slot);
  });
  return rows_before - store.rows();
}

void KeyedRows::start_undo_log() { undo_log.emplace(store.width(), world.size()).reset_state(store.state_vectors()); }

void KeyedRows::note_for_undo(uint64_t id, RowStore::Slot slot) {
  if (!undo_log || undo_log->find(id) != RowStore::absent) return;
  if (!RowStore::is_row(slot)) return static_cast<void>(undo_log->add_candidate(id));
  std::memcpy(&undo_log->header(undo_log->add_row(id)), &store.header(slot), undo_log->record_bytes());
}

void KeyedRows::undo() {
  require(undo_log.has_value(), "undo: the table has no undo log; call start_undo_log first");
  require(pulls.empty(), "undo: a step is open; commit it first");
  undo_log->for_each([&](RowStore::Slot old) {
    const uint64_t id = undo_log->header(old).id();
    RowStore::Slot row = store.find(id);
    if (!RowStore::is_row(old)) return RowStore::is_row(row) ? evict(row) : void();
    if (!RowStore::is_row(row)) row = store.give_row(id, row);
    RowHeader& header = store.header(row);
    const uint32_t is_exported = header.is_exported;
    std::memcpy(&header, &undo_log->header(old), store.record_bytes());
    header.is_exported = is_exported;
    header.is_changed = 1;
    store.note_change(row);
  });
  undo_log.reset();
}

void KeyedRows::watch_memory(double part_of_reserve) {
  constexpr int64_t bytes_between_looks = 2 << 20;
  const int64_t growth = bytes_of(store) + (undo_log ? bytes_of(*undo_log) : 0) - bytes_at_last_look_;
  if (std::abs(growth) < bytes_between_looks && !is_short_of_memory) return;
  bytes_at_last_look_ += growth;
  // For the other ranks of the host as they go on to their next look, and for the buffers of a checkpoint.
  const int64_t reserve =
      (96 << 20) + world.local_size() * ((16 << 20) + 2 * std::clamp<int64_t>(growth, 0, 256 << 20));
  is_short_of_memory = static_cast<double>(available_memory()) < part_of_reserve * static_cast<double>(reserve);
}

std::string NamedTable::name_of(std::string_view part) const { return table_part_name(name, part); }

std::vector<NamedTable> keyed_tables_of(const nn::Module& model) {
  std::vector<NamedTable> tables;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (KeyedRows* rows = parameter.keyed_rows()) tables.push_back({name, *rows});
  }
  return tables;
}

std::string table_part_name(std::string_view weight, std::string_view part) {
  return fmt::format("{}{}", weight.substr(0, weight.rfind('.') + 1), part);
}

void require_ranks_of(const KeyedRows& table, const Communicator& ranks) {
  require(table.world.size() == ranks.size() && table.world.rank() == ranks.rank(),
          "a keyed table that was made on rank {} of {} is used on rank {} of {}; all its ranks must use it together",
          table.world.rank(), table.world.size(), ranks.rank(), ranks.size());
}

}  // namespace paddle_dp
