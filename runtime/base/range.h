#pragma once

#include <algorithm>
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

}  // namespace paddle_dp
