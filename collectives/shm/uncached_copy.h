#pragma once

#include <cstddef>
#include <cstdint>

namespace paddle_dp {

/// `memcpy` with non-temporal stores, which neither read the destination first nor keep it in the cache.
void copy_uncached(std::byte* destination, const std::byte* source, int64_t bytes);

}  // namespace paddle_dp
