#pragma once

#include <paddle_dp/programs/ctr/encoding.h>

// How an exported model takes its numbers. Engines compute in float32, which holds a date only to two minutes. So each
// number comes as the nearest float32 and a remainder, and the file subtracts the mean from the two separately.
namespace paddle_dp::models {

struct SplitNumbers {
  Tensor rounded, remainders;
};
SplitNumbers split_numbers(const std::vector<double>& numbers, const Shape& shape);

/// Whether some column varies so little about its mean that float32 alone would blur it.
bool needs_remainders(const Encoding& encoding);

/// What `Encoding::batch_of` makes of [samples, numbers], in ops that can be exported. The remainders are undefined
/// unless they are needed.
Tensor standardised_in_ops(const Encoding& encoding, const SplitNumbers& raw);

}  // namespace paddle_dp::models
