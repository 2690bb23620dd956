#pragma once

#include <algorithm>
#include <bit>

#include "runtime/base/range.h"

namespace paddle_dp {

/// The logical shards that `rank` works on, of a power of two. As many ranks as can have equal runs do; the rest idle.
inline Range shards_of_rank(int shards, int rank, int ranks) {
  const auto working = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(shards, 0, ranks))));
  return rank < working ? Range{0, shards}.share(rank, working) : Range{};
}

}  // namespace paddle_dp
