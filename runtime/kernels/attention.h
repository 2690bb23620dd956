#pragma once

#include <paddle_dp/kernel.h>

// Fused attention, which never stores its scores. Tensors are [batch, heads, length, width], are not empty, and have
// one 16-bit type. Each head of the key and value serves a group of consecutive heads of the query.
namespace paddle_dp {

/// Uninitialised, and laid out as [batch, length, heads, width], which is how linear layers give and take the heads.
inline Tensor empty_by_token(const Shape& shape, DType dtype, Device device) {
  return Tensor::empty({shape[0], shape[2], shape[1], shape[3]}, dtype, device).transpose(1, 2);
}

/// Which keys a query sees, and the factor of its scores.
struct AttentionPattern {
  float scale = 1;
  /// A query sees the keys up to its own. Each sequence then has as many keys as queries.
  bool causal = false;
  /// With `causal`: the most keys that a query sees, or 0 for no limit.
  int64_t window = 0;

  auto operator<=>(const AttentionPattern&) const = default;
};

/// Sequences that lie one after another along the length, in a batch of 1.
struct PackedSequences {
  /// int32[sequences + 1], ascending from 0 to the length. A sequence has both queries and keys, or neither.
  Tensor query_starts, key_starts;
  /// No sequence has more queries, or more keys.
  int64_t longest = 0;

  explicit operator bool() const { return static_cast<bool>(query_starts); }
};

/// output = softmax(scale * query x transposed key) x value. The operands' rows are contiguous and aligned to 16 bytes;
/// if the sequences are `packed`, a token's heads lie side by side. The output is laid out by token. `log_sums` is a
/// contiguous float32[sequences, heads, queries], or [..., longest], and gets the log of each softmax's denominator.
/// Its entries past the end of a sequence are unspecified.
struct Attention {
  static constexpr std::string_view name = "attention";
  AttentionPattern pattern;
  PackedSequences packed;
  Tensor query, key, value, output, log_sums;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.packed.query_starts), reads(self.packed.key_starts), reads(self.query), reads(self.key);
    reads(self.value), writes(self.output), writes(self.log_sums);
  }
  auto numbers() const { return std::tuple(pattern.scale, pattern.causal, pattern.window, packed.longest); }
};

/// `forward` has been run. All four gradients are laid out by token. Equal inputs give equal bits.
struct AttentionGradient {
  static constexpr std::string_view name = "attention_gradient";
  Attention forward;
  Tensor output_gradient, query_gradient, key_gradient, value_gradient;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    Attention::tensors(self.forward, reads, reads), reads(self.output_gradient);
    writes(self.query_gradient), writes(self.key_gradient), writes(self.value_gradient);
  }
  auto numbers() const { return forward.numbers(); }
};

}  // namespace paddle_dp
