#pragma once

#include <deque>
#include <optional>

#include <paddle_dp/nn/dropout.h>

/// @file
/// Attention, and rotary position embeddings.

namespace paddle_dp {

/// One attention layer's keys and values of earlier positions, as [batch, heads, length, width].
struct KeyValues {
  Variable keys, values;
};

/// Those of a model's layers, so that generating a token does not compute the earlier ones again.
class KeyValueCache {
 public:
  /// A layer's entry, which starts empty.
  KeyValues& operator[](size_t layer);
  /// The positions that the first layer has seen.
  int64_t length() const;
  /// Makes entry `i` of the batch continue the one that was `rows[i]`, as beam search needs.
  void select(const Tensor& rows);

 private:
  std::deque<KeyValues> layers_;
};

struct AttentionOptions {
  /// Query `i` sees the keys up to `i` only.
  bool causal = false;
  /// Broadcasts to [..., queries, keys]. A floating one is added to the scaled scores; an integer one hides keys where
  /// it is 0, and must not be negative. A query that sees no key gives zeros. A key that it hides from all queries may
  /// hold anything, even NaN.
  Tensor mask{};
  /// Of the scores; by default 1 / sqrt(width).
  std::optional<double> scale{};
  /// With `causal`: the queries are the last positions of the keys' sequence, as when earlier keys come from a cache.
  /// The last query then sees all keys.
  bool cached = false;
  /// For sequences packed one after another along the length: sequence `i` has the queries from `offsets[i]` up to
  /// `offsets[i + 1]`, and sees only its own keys. `causal` and `cached` apply within each.
  Tensor offsets{};
  /// The same for the keys and values, if they differ.
  Tensor key_offsets{};
  /// A layer that drops probabilities. The samples lie along axis 0, or are the packed sequences.
  std::optional<nn::Dropout> dropout{};
  /// The key and value are appended to these, and the query attends to all of them. With `causal`, it implies `cached`.
  KeyValues* past = nullptr;
  /// With `causal`: a query sees only this many keys, up to its own (a sliding window).
  std::optional<int64_t> window{};
};

/// softmax(scale * query x transposed key + mask) x value, on [..., heads, length, width]. The key and value may have
/// fewer heads, each of which serves a group of consecutive query heads. The scores are float32 for 16-bit operands.
/// They are made a few queries at a time, and again in backward, so memory grows linearly with the length. Where it
/// can, a GPU runs 16-bit attention as cuDNN's fused kernels, whose result is laid out as [..., length, heads, width].
Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionOptions& options = {});

struct RotaryOptions {
  /// Integers, [length] or [batch, length]. By default they count from 0.
  Tensor positions{};
  /// Pair `i` of `n` turns by base^(-i / n) radians for each position.
  double base = 10000;
  /// [n], in place of those from `base`. With fewer than half the width, the rest of the width stays as it is.
  Tensor frequencies{};
  /// Whether the pairs are neighbours, as in GPT-J. Otherwise they are `i` and `i + n`, as in Hugging Face's Llama.
  bool interleaved = false;
};
/// Rotates pairs of the last axis of [..., length, width] by angles that grow with the position (Su and others, 2021).
Variable rotary(const Variable& x, const RotaryOptions& options = {});

}  // namespace paddle_dp
