#pragma once

#include <paddle_dp/nn/dropout.h>
#include <paddle_dp/tokenizer.h>

namespace paddle_dp {

/// What a text model takes. It is never padded: sequences of different lengths are packed one after another.
struct TokenSequences {
  /// int64[batch, length].
  TokenSequences(Tensor rows_of_ids);
  /// int64[tokens], of which sequence `i` has those from `starts[i]` up to `starts[i + 1]`.
  TokenSequences(Tensor packed_ids, const Tensor& starts, Tensor types_of_tokens = {});
  /// Packs them, on `device`.
  explicit TokenSequences(std::span<const EncodedText> texts, Device device = cpu);

  /// On the CPU: each token's place in its sequence, from `first`. It is as long as the last axis of `ids`.
  Tensor positions(int64_t first = 0) const;
  int64_t longest() const;
  /// For dropout on a tensor whose first axes are those of `ids`.
  nn::SampleLayout layout() const { return {.offsets = offsets}; }

  Tensor ids;
  /// On the CPU. Undefined unless the sequences are packed.
  Tensor offsets;
  /// In the shape of `ids`; all 0 if undefined. Only encoders read them.
  Tensor types;
};

}  // namespace paddle_dp
