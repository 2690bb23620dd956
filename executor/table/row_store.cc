#include "executor/table/row_store.h"

#include <algorithm>
#include <cstring>

#include <absl/container/flat_hash_set.h>
#include <xxhash.h>

#include "executor/table/id_hash.h"
#include "runtime/base/check.h"
#include "runtime/cpu/row_access.h"

namespace paddle_dp {

// Many small hash sets, so that none takes long to rehash. The largest gets twice the ids of the smallest. They then
// rehash at evenly spread times, and their memory grows smoothly and not by doubling.
struct RowStore::Index {
  struct Entry {
    std::array<uint32_t, 2> id_halves;
    mutable Slot slot;
  };
  static uint64_t id_of(uint64_t id) { return id; }
  static uint64_t id_of(const Entry& entry) { return std::bit_cast<uint64_t>(entry.id_halves); }
  struct Hash {
    using is_transparent = void;
    size_t operator()(const auto& key) const { return hash_of_id(id_of(key)); }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const { return id_of(a) == id_of(b); }
  };
  using Bucket = absl::flat_hash_set<Entry, Hash, Equal>;

  // (4u - u^2) / 3 takes the place u in this rank's range of hashes from [0, 1) to [0, 1), at a slope of 4/3 to 2/3.
  Bucket& bucket_of(uint64_t id) {
    constexpr uint64_t one = 1U << 20U;
    const uint64_t place = hash_of_id(id) * ranks >> 44U;
    return buckets[(4 * one - place) * place * buckets.size() / (3 * one * one)];
  }

  uint64_t ranks;
  std::array<Bucket, 1024> buckets{};
};

RowStore::RowStore(int64_t width, int ranks)
    : width_(width), rows_(record_bytes(width, 0)), candidates_(sizeof(RowHeader)), index_(std::make_unique<Index>()) {
  index_->ranks = ranks;
}

RowStore::~RowStore() = default;
RowStore::RowStore(RowStore&&) noexcept = default;
RowStore& RowStore::operator=(RowStore&&) noexcept = default;

void RowStore::reset_state(int64_t vectors) {
  Slabs resized(record_bytes(width_, state_vectors_ = vectors));
  resized.resize(rows());
  for (int64_t row = rows() - 1; row >= 0; --row) {  // From the end, so that the old slabs go as the new ones fill.
    std::memcpy(resized[row], rows_[row], record_bytes(width_, 0));
    rows_.resize(row);
  }
  rows_ = std::move(resized);
  note_change_of_all();
}

RowStore::Slot RowStore::find(uint64_t id) const {
  const Index::Bucket& bucket = index_->bucket_of(id);
  const auto entry = bucket.find(id);
  return entry != bucket.end() ? entry->slot : absent;
}

std::vector<RowStore::Slot> RowStore::find(std::span<const uint64_t> ids) const {
  std::vector<Slot> slots(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + prefetch_distance < ids.size()) prefetch_id(ids[i + prefetch_distance]);
    slots[i] = find(ids[i]);
  }
  return slots;
}

void RowStore::prefetch_id(uint64_t id) const { prefetch_entry(index_->bucket_of(id), id); }

void RowStore::prefetch_slot(Slot slot) const {
  if (slot != absent) prefetch_row(&header(slot), is_row(slot) ? rows_.record_bytes() : int64_t{sizeof(RowHeader)});
}

RowStore::Slot RowStore::add(uint64_t id, Slabs& records, Slot first) {
  require<DeviceError>(records.size() < first_candidate - 1,
                       "a keyed table holds up to {} ids on each rank; use more ranks", first_candidate - 1);
  const Slot slot = first + static_cast<Slot>(records.size());
  records.resize(records.size() + 1);
  header(slot) = {.id_halves = std::bit_cast<std::array<uint32_t, 2>>(id)};
  index_->bucket_of(id).insert({header(slot).id_halves, slot});
  note_change(slot);
  return slot;
}

RowStore::Slot RowStore::add_row(uint64_t id) {
  const Slot row = add(id, rows_, 0);
  std::fill_n(state(row), state_vectors_ * width_, 0.0F);
  return row;
}

RowStore::Slot RowStore::add_candidate(uint64_t id) { return add(id, candidates_, first_candidate); }

RowStore::Slot RowStore::give_row(uint64_t id, Slot slot) {
  if (slot == absent) return add_row(id);
  const RowHeader counted = header(slot);
  remove(slot);
  const Slot row = add_row(id);
  header(row) = counted;
  return row;
}

void RowStore::remove(Slot slot) {
  const uint64_t id = header(slot).id();
  const uint64_t last = header(static_cast<Slot>(is_row(slot) ? rows() : first_candidate + candidates()) - 1).id();
  index_->bucket_of(last).find(last)->slot = slot;
  index_->bucket_of(id).erase(id);
  Slabs& records = is_row(slot) ? rows_ : candidates_;
  std::memmove(records[slot % first_candidate], records[records.size() - 1], records.record_bytes());
  records.resize(records.size() - 1);
  note_change(slot);
}

uint64_t RowStore::digest_of(const RowHeader& its_header, Slot row) const {
  const uint64_t of_id_and_counts = XXH3_64bits(&its_header, sizeof(uint64_t) + 2 * sizeof(float));
  return XXH3_64bits_withSeed(values(row), width_ * sizeof(float), of_id_and_counts);
}

uint64_t RowStore::digest() const {
  uint64_t sum = 0;
  for (Slot row = 0; row < rows(); ++row) sum += digest_of(header(row), row);
  return sum;
}

std::vector<RowStore::Slot> RowStore::rows_by_hash(const std::function<bool(Slot)>& wanted) const {
  std::vector<bool> is_wanted(rows());  // Asked in the order of the memory.
  for (Slot row = 0; row < rows(); ++row) is_wanted[row] = wanted(row);
  std::vector<Slot> slots;
  slots.reserve(std::ranges::count(is_wanted, true));
  std::vector<std::pair<uint64_t, Slot>> hashed;
  for (const Index::Bucket& bucket : index_->buckets) {
    hashed.clear();
    for (const Index::Entry& entry : bucket) {
      if (is_row(entry.slot) && is_wanted[entry.slot]) hashed.emplace_back(Index::Hash{}(entry), entry.slot);
    }
    std::ranges::sort(hashed);
    for (const auto& [hash, slot] : hashed) slots.push_back(slot);
  }
  return slots;
}

}  // namespace paddle_dp
