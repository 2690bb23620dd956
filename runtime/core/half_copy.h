#pragma once

#include <paddle_dp/tensor.h>

// A float32 weight may keep a 16-bit copy of itself, so that it is not cast in every forward. The update writes the
// copy along with the weight. After any other write, which the weight's version shows, its next use casts it once.
namespace paddle_dp {

/// Lets `weight` keep a copy from its next use on. No other weight may share its memory. It does nothing on the CPU,
/// where a program can write through `values()` unseen.
void keep_half_copy(const Tensor& weight);

/// Any view of such a weight, in the type `half`. Undefined for other tensors.
Tensor half_copy_of(const Tensor& view, DType half);

/// The copy, for an update to write, if `weight` is the whole of a weight and the copy is up to date. Else undefined.
Tensor current_half_copy(const Tensor& weight);
/// Says that the update has done so.
void note_half_copy_updated(const Tensor& weight);

}  // namespace paddle_dp
