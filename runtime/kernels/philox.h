#pragma once

#include "runtime/kernels/portable.h"

namespace paddle_dp {

struct RandomBlock {
  uint32_t words[4];
};

/// Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011): 128 random bits that
/// depend only on the key and the counter, whose low half is `position`.
PADDLE_DP_PORTABLE RandomBlock philox(uint64_t key, uint64_t stream, uint64_t position) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32U); };
  uint32_t key0 = low(key);
  uint32_t key1 = high(key);
  RandomBlock block{{low(position), high(position), low(stream), high(stream)}};
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
    const uint64_t first = uint64_t{0xD2511F53U} * block.words[0];
    const uint64_t second = uint64_t{0xCD9E8D57U} * block.words[2];
    block = {{high(second) ^ block.words[1] ^ key0, low(second), high(first) ^ block.words[3] ^ key1, low(first)}};
  }
  return block;
}

}  // namespace paddle_dp
