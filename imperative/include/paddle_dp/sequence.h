#pragma once

#include <paddle_dp/nn.h>

/// @file
/// Layers for sequences of the shape [batch, length, width].

namespace paddle_dp::nn {

struct MultiHeadAttentionOptions {
  /// Of the attention's probabilities.
  double dropout = 0;
};

class MultiHeadAttention : public Module {
 public:
  MultiHeadAttention(int64_t width, int64_t heads, Generator& rng, const MultiHeadAttentionOptions& options = {});

  /// A mask broadcasts to [batch, heads, queries, keys].
  Variable operator()(const Variable& x, const AttentionOptions& options = {}) const;
  /// With the keys and values from another sequence.
  Variable operator()(const Variable& x, const Variable& memory, const AttentionOptions& options = {}) const;

  /// `qkv` gives the queries, keys and values, one after another.
  Linear qkv, out;

 private:
  Variable attend(const Variable& queries, const Variable& keys, const Variable& values,
                  const AttentionOptions& options) const;

  int64_t heads_;
  std::optional<Dropout> dropout_;
};

struct TransformerBlockOptions {
  /// Of the feed-forward network; four times the width by default.
  std::optional<int64_t> hidden_width{};
  Variable (*activation)(const Variable&) = gelu;
  /// Whether each half normalises its input, or else its sum.
  bool norm_first = true;
  double epsilon = 1e-5;
  /// On what each half adds.
  double dropout = 0;
  /// On the attention's probabilities.
  double attention_dropout = 0;
};

/// Self-attention and then a feed-forward network, each added to its input.
class TransformerBlock : public Module {
 public:
  TransformerBlock(int64_t width, int64_t heads, Generator& rng, const TransformerBlockOptions& options = {});
  Variable operator()(const Variable& x, const AttentionOptions& options = {}) const;
  /// The same for a stack of blocks: each leaves its last addition to the first norm of the next.
  Residual advance(const Residual& x, const AttentionOptions& options = {}) const;

  LayerNorm norm1;
  MultiHeadAttention attention;
  LayerNorm norm2;
  Linear up, down;

 private:
  Dropout dropout_;
  TransformerBlockOptions options_;
};

struct RecurrentOptions {
  int64_t layers = 1;
  bool bidirectional = false;
  /// Between layers.
  double dropout = 0;
};

/// Each is [layers * directions, batch, width]. Only an LSTM has a cell.
struct RecurrentState {
  Variable hidden, cell;
};

struct RecurrentResult {
  /// [batch, length, directions * width]: the last layer's, with zeros past a sequence's end.
  Variable output;
  /// Where each sequence ended.
  RecurrentState state;
};

class Recurrent : public Module {
 public:
  /// `lengths`[batch] are integers from 0 to the length; without, all sequences are whole. The initial state is zero
  /// by default.
  RecurrentResult run(const Variable& x, const Tensor& lengths = {}, const RecurrentState& initial = {}) const;
  Variable operator()(const Variable& x) const { return run(x).output; }

 protected:
  enum class Cell { simple, gru, lstm };
  Recurrent(Cell cell, int64_t inputs, int64_t width, Generator& rng, const RecurrentOptions& options);

 private:
  struct Weights {
    Variable input, hidden, input_bias, hidden_bias;
  };
  RecurrentState states_over_time(const Weights& weights, const Variable& x, const RecurrentState& initial) const;
  RecurrentResult export_layer(int64_t first, const Variable& x, const Tensor& lengths,
                               const RecurrentState& initial) const;
  RecurrentResult export_layers(const Variable& x, const Tensor& lengths, const RecurrentState& initial) const;

  Cell cell_;
  int64_t width_, directions_;
  std::vector<Weights> weights_;  // For each layer and direction.
  Dropout dropout_;
};

/// With tanh.
struct SimpleRnn : Recurrent {
  SimpleRnn(int64_t inputs, int64_t width, Generator& rng, const RecurrentOptions& options = {})
      : Recurrent(Cell::simple, inputs, width, rng, options) {}
};
struct Gru : Recurrent {
  Gru(int64_t inputs, int64_t width, Generator& rng, const RecurrentOptions& options = {})
      : Recurrent(Cell::gru, inputs, width, rng, options) {}
};
struct Lstm : Recurrent {
  Lstm(int64_t inputs, int64_t width, Generator& rng, const RecurrentOptions& options = {})
      : Recurrent(Cell::lstm, inputs, width, rng, options) {}
};

}  // namespace paddle_dp::nn
