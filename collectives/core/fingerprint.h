#pragma once

#include <cstdint>
#include <string>

#include <paddle_dp/collectives.h>

#include "collectives/core/call_kind.h"

namespace paddle_dp {

/// What the ranks must agree on in a call. It is small enough to share a cache line with a flag and a little payload.
struct Fingerprint {
  int64_t count = 0;      ///< Elements in the whole tensor; in one row where the number of rows may differ.
  uint32_t sequence = 0;  ///< The call's number in its group, from 1, modulo 2^32.
  uint32_t lengths = 0;   ///< A hash of the parts' lengths.
  int32_t root = 0;
  CallKind kind = CallKind::barrier;
  DType dtype = uint8;
  ReduceOp op = ReduceOp::sum;
  bool count_is_of_a_row : 1 = false;
  bool on_card : 1 = false;  ///< Whether the payload goes by a card's back end.

  bool operator==(const Fingerprint&) const = default;
};

/// Such as "all_reduce #418".
std::string name_of(const Fingerprint& call);
/// Such as "all_reduce #418 of 100 float32 (sum)".
std::string to_string(const Fingerprint& call);

}  // namespace paddle_dp
