#pragma once

#include <cstdint>
#include <functional>

#include <paddle_dp/tensor.h>

#include "runtime/core/stored_file.h"

// Fingerprints of data, at a cost that does not grow with it.
namespace paddle_dp {

/// Data up to this size is read whole.
inline constexpr int64_t fingerprint_budget = 256 << 20;

/// Adds `size` to the checksum, and then the bytes that `read(offset, length)` gives: all of them if they fit `budget`,
/// and otherwise that many, in evenly spaced blocks that include the first and the last byte.
void add_sampled(Checksum& checksum, int64_t size, int64_t budget,
                 const std::function<std::string(int64_t offset, int64_t length)>& read);

/// The same for the bytes of a contiguous tensor.
void add_sampled(Checksum& checksum, const Tensor& tensor, int64_t budget = fingerprint_budget);

}  // namespace paddle_dp
