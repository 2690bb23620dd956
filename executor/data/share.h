#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace paddle_dp {

struct Range {
  int64_t first = 0, length = 0;

  /// Number `index` of `count` consecutive shares whose lengths differ by at most one, the longer ones first.
  Range share(int64_t index, int64_t count) const {
    return {first + length / count * index + std::min(index, length % count),
            length / count + (index < length % count)};
  }
};

/// The logical shards that `rank` works on, of a power of two. As many ranks as can have equal runs do; the rest idle.
inline Range shards_of_rank(int shards, int rank, int ranks) {
  const auto working = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(shards, 0, ranks))));
  return rank < working ? Range{0, shards}.share(rank, working) : Range{};
}

}  // namespace paddle_dp
