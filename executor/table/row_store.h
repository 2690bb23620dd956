#pragma once

#include <array>
#include <bit>
#include <functional>
#include <span>

#include "executor/state/changed_rows.h"
#include "executor/table/slabs.h"

namespace paddle_dp {

/// What is known of an id besides its values. Checkpoints store these bytes.
struct RowHeader {
  /// In halves, so that a record needs no padding.
  std::array<uint32_t, 2> id_halves{};
  float shows = 0, clicks = 0;
  /// The number of the table's last step that had the id, from 1.
  uint32_t last_step : 30 = 0;
  /// Whether the row was in the table at the last export, and whether a step has had it since.
  uint32_t is_exported : 1 = 0;
  uint32_t is_changed : 1 = 0;

  uint64_t id() const { return std::bit_cast<uint64_t>(id_halves); }
  float score() const { return clicks + 0.1F * (shows - clicks); }
  void decay(float factor) {
    shows *= factor;
    clicks *= factor;
  }
};
static_assert(sizeof(RowHeader) == 20);

/// The ids that one rank owns. A *row* is a header, values and optimizer state, side by side. A *candidate* has only
/// the header. Any number of threads may read while none writes.
class RowStore {
 public:
  /// Rows have the slots from 0 to below `rows()`, and candidates those from `first_candidate` on. Removing an id gives
  /// its slot to the last one of its kind.
  using Slot = uint32_t;
  static constexpr Slot first_candidate = 1U << 31U, absent = UINT32_MAX;
  static bool is_row(Slot slot) { return slot < first_candidate; }

  /// `ranks` is the number of ranks that share the ids.
  RowStore(int64_t width, int ranks);
  ~RowStore();
  RowStore(RowStore&&) noexcept;
  RowStore& operator=(RowStore&&) noexcept;

  int64_t width() const { return width_; }
  int64_t rows() const { return rows_.size(); }
  int64_t candidates() const { return candidates_.size(); }
  /// What each takes, with its share of the index.
  int64_t bytes_of_row() const { return rows_.record_bytes() + index_bytes_of_id; }
  static int64_t bytes_of_candidate() { return sizeof(RowHeader) + index_bytes_of_id; }

  /// Of a row with so many vectors of state.
  static int64_t record_bytes(int64_t width, int64_t state_vectors) {
    return int64_t{sizeof(RowHeader)} + (1 + state_vectors) * width * int64_t{sizeof(float)};
  }
  int64_t record_bytes() const { return rows_.record_bytes(); }
  /// A row's state is this many vectors of `width()`. Resetting it makes them all zero.
  int64_t state_vectors() const { return state_vectors_; }
  void reset_state(int64_t vectors);

  Slot find(uint64_t id) const;
  /// The same for many ids, whose waits for memory overlap.
  std::vector<Slot> find(std::span<const uint64_t> ids) const;
  /// Starts to load what finding or adding the id will need.
  void prefetch_id(uint64_t id) const;
  /// The same for reading a slot, which may be absent.
  void prefetch_slot(Slot slot) const;

  /// The id must be absent. Its counts and state are zero, and the values of a row are left for the caller to set.
  Slot add_row(uint64_t id);
  Slot add_candidate(uint64_t id);
  /// As `add_row`, for an id whose `slot` is absent or a candidate's. The row keeps a candidate's counts.
  Slot give_row(uint64_t id, Slot slot);
  void remove(Slot slot);
  /// Calls `visit` once with the slot of each id. It may remove that id.
  template <class Visit>
  void for_each(const Visit& visit) const {
    // From the end, so that the id which fills a gap has been visited already.
    for (const auto& [first, count] : {std::pair(Slot{0}, rows()), {first_candidate, candidates()}}) {
      for (Slot slot = first + static_cast<Slot>(count); slot-- > first;) visit(slot);
    }
  }

  RowHeader& header(Slot slot) const {
    return *reinterpret_cast<RowHeader*>(is_row(slot) ? rows_[slot] : candidates_[slot - first_candidate]);
  }
  float* values(Slot row) const { return reinterpret_cast<float*>(rows_[row] + sizeof(RowHeader)); }
  float* state(Slot row) const { return values(row) + width_; }

  /// Whoever writes through those three says so. Adding and removing ids does it by itself.
  void note_change(Slot slot) { changes_of_kind(slot).add(slot % first_candidate); }
  void note_change_of_all() { changes_ = {}; }
  /// Of the rows or of the candidates, whichever `slot` is among.
  ChangedRows& changes_of_kind(Slot slot) { return changes_[is_row(slot) ? 0 : 1]; }

  /// The sum over the rows of a checksum of each one's id, counts and values, so that their order does not matter.
  uint64_t digest() const;
  /// The term of one row, if it had this header.
  uint64_t digest_of(const RowHeader& its_header, Slot row) const;
  /// The rows that are `wanted`, in the order of their ids' hashes.
  std::vector<Slot> rows_by_hash(const std::function<bool(Slot)>& wanted) const;

 private:
  // An entry has 13 bytes, and a bucket is between 7/16 and 7/8 full; with evictions, a little less.
  static constexpr int64_t index_bytes_of_id = 22;
  struct Index;

  Slot add(uint64_t id, Slabs& records, Slot first);

  int64_t width_, state_vectors_ = 0;
  Slabs rows_, candidates_;
  std::unique_ptr<Index> index_;
  std::array<ChangedRows, 2> changes_;
};

/// How many entries ahead of its work a loop prefetches.
inline constexpr size_t prefetch_distance = 16;

}  // namespace paddle_dp
