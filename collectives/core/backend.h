#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collectives/core/fingerprint.h"
#include "collectives/core/reduce.h"

namespace paddle_dp {

/// A range of bytes within a buffer. It holds whole elements.
struct Slice {
  int64_t offset = 0;
  int64_t bytes = 0;

  /// At most `most` bytes from `start` on; none if that lies past the end.
  Slice window(int64_t start, int64_t most) const {
    start = std::min(start, bytes);
    return {offset + start, std::min(most, bytes - start)};
  }
};

/// One for each rank. Those of a call follow one another from the start of their buffer.
using Slices = std::span<const Slice>;

inline int64_t longest(Slices slices) {
  int64_t bytes = 0;
  for (const Slice& slice : slices) bytes = std::max(bytes, slice.bytes);
  return bytes;
}

inline int64_t total_bytes(Slices slices) {
  int64_t bytes = 0;
  for (const Slice& slice : slices) bytes += slice.bytes;
  return bytes;
}

/// Part `index` of `whole` cut into `parts` nearly equal ones, at multiples of a cache line. The first is the longest.
inline Slice share_of(Slice whole, int index, int parts) {
  constexpr int64_t line = 64;
  const int64_t each = (whole.bytes + parts * line - 1) / (parts * line) * line;
  return whole.window(index * each, each);
}

/// The collectives on contiguous memory, for two or more ranks. Arguments have been checked, and one thread calls at a
/// time. A back end for host memory returns when no peer uses the caller's memory any more, and fails through the
/// group's `Monitor`.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Names the call that the following operations belong to. A back end for host memory compares it with every peer's
  /// before it uses a peer's payload or returns from an operation.
  virtual void begin(const Fingerprint& call) = 0;

  virtual void barrier() = 0;
  virtual void broadcast(std::byte* data, int64_t bytes, int root) = 0;
  virtual void all_reduce(std::byte* data, int64_t bytes, Reduction reduction) = 0;
  /// In these two, `part` is either this rank's slice of `whole`, or apart from `whole`.
  virtual void reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) = 0;
  virtual void all_gather(const std::byte* part, std::byte* whole, Slices slices) = 0;
  virtual void all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) = 0;
};

}  // namespace paddle_dp
