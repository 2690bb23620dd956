#pragma once

#include <array>
#include <vector>

#include "imperative/nn/dropout_draw.h"

namespace paddle_dp {

/// The queries and keys of one sequence, as ranges along the length.
struct AttendedSequence {
  int64_t first_query, queries, first_key, keys;
};

/// Attention on a query [batch, heads, queries, width], and key and value [batch, key heads, keys, width].
struct AttentionRules {
  std::vector<AttendedSequence> sequences;
  bool causal = false, cached = false, is_packed = false;
  std::optional<int64_t> window;
  double scale = 1;
  int64_t most_scores_in_a_tile = 0;
  /// Optional, and broadcast to [batch, heads, queries, keys]: it is added to the scaled scores.
  Tensor mask;
  std::optional<nn::DropoutDraw> dropout;
  /// With dropout: int64[batch, heads, queries].
  Tensor dropout_ids;

  /// Under `causal`, the last key that the sequence's first query sees.
  int64_t last_key_of_first_query(const AttendedSequence& sequence) const {
    return cached ? sequence.keys - sequence.queries : 0;
  }
};

/// The functions below need contiguous ones.
using AttentionInputs = std::array<Tensor, 3>;

/// Computes the result a tile of scores at a time. `kept` gets the tiles' probabilities if they are few enough to keep.
Tensor attend_in_tiles(const AttentionRules& rules, const AttentionInputs& inputs, std::vector<Tensor>& kept);

/// The gradients of the three inputs.
AttentionInputs attention_gradients(const AttentionRules& rules, const AttentionInputs& inputs,
                                    const std::vector<Tensor>& kept, const Tensor& gradient);

}  // namespace paddle_dp
