#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/row_access.h"

// Ids are placed by ranges of their hashes: first on a rank, and there in a bucket of its index. So going through the
// ranks, and through each one's buckets, visits the ids in one order on any number of ranks.
namespace paddle_dp {

/// SplitMix64's finaliser. No two ids have one hash.
inline uint64_t hash_of_id(uint64_t id) {
  id = (id ^ id >> 30U) * 0xbf58476d1ce4e5b9;
  id = (id ^ id >> 27U) * 0x94d049bb133111eb;
  return id ^ id >> 31U;
}

struct IdHash {
  size_t operator()(uint64_t id) const { return hash_of_id(id); }
};

/// Starts to load what a search for `id` in one of Abseil's tables will need.
template <class Table>
[[gnu::flatten]] void prefetch_entry(const Table& table, uint64_t id) {
  table.prefetch(id);
  keep_prefetches();
}

inline int owner_of_id(uint64_t id, int ranks) {
  return static_cast<int>(static_cast<__uint128_t>(hash_of_id(id)) * static_cast<unsigned>(ranks) >> 64U);
}

}  // namespace paddle_dp
