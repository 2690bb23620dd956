#pragma once

#include <array>

#include "runtime/kernels/attention.h"

// Our own kernels beside cuDNN's fused attention.
namespace paddle_dp::cuda {

void run_directly(const Attention& op, const Stream& stream);
void run_directly(const AttentionGradient& op, const Stream& stream);

/// One row of the table that tells cuDNN where packed sequences lie.
struct SequenceRow {
  bool of_keys = false;
  /// The row gets the sequences' starts times this or, if it is 0, their lengths.
  int32_t token_stride = 0;
};
using SequenceRows = std::array<SequenceRow, 10>;

/// `table` is int32[rows, more than the sequences].
void fill_sequence_table(const PackedSequences& packed, const SequenceRows& rows, const Tensor& table,
                         const Stream& stream);

}  // namespace paddle_dp::cuda
