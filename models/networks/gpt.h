#pragma once

#include <paddle_dp/sequence.h>

namespace paddle_dp::models {

struct GptShape {
  int64_t vocabulary = 256;
  int64_t positions = 64;
  int64_t depth = 4;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t hidden_width = 512;
  double epsilon = 1e-5;
  /// GPT-2's choices: the head is the token table, and GELU is its approximation through tanh.
  bool gpt2 = false;
};

struct GptTraining {
  double dropout = 0;
  /// Keeps only each block's input for backward.
  bool recompute = false;
};

/// A decoder-only transformer with learned positions.
class Gpt : public nn::Module {
 public:
  Gpt(const GptShape& shape, const GptTraining& training, Generator rng);
  /// From int64[batch, length] to [batch, length, vocabulary].
  Variable operator()(const Variable& ids) const;

 private:
  nn::Embedding tokens_, positions_;
  nn::Dropout dropout_;
  nn::Sequential blocks_;
  nn::LayerNorm norm_;
  std::optional<nn::Linear> head_;
};

}  // namespace paddle_dp::models
