#pragma once

#include <paddle_dp/language_model.h>
#include <paddle_dp/sequence.h>

namespace paddle_dp {

struct GptShape {
  /// Throws `InvalidArgument` for a config that is another model's, or asks for what `Gpt` does not do.
  static GptShape from_config(const std::string& config);
  std::string config() const;

  int64_t vocabulary = 256;
  int64_t positions = 64;
  int64_t depth = 4;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t hidden_width = 512;
  double epsilon = 1e-5;
  /// GPT-2's choices: the head is the token table, and GELU is its approximation through tanh. Only then can
  /// `transformers` load the model.
  bool gpt2 = false;
};

/// A decoder-only transformer with learned positions, such as GPT-2.
class Gpt : public LanguageModel {
 public:
  Gpt(const std::string& config, const ModelOptions& options, Generator rng);
  Gpt(const GptShape& shape, const ModelOptions& options, Generator rng) : Gpt(shape.config(), options, rng) {}

  Variable hidden_states(const TokenSequences& tokens, KeyValueCache* cache = nullptr) const override;
  int64_t depth() const override { return shape_.depth; }
  int64_t heads() const override { return shape_.heads; }
  int64_t positions() const override { return shape_.positions; }
  NamedTensors published_weights() const override;
  std::string published_name(const std::string& own_name) const override;
  int64_t activations_of_token() const override;

 private:
  void adapt_weights(NamedTensors& tensors) const override;

  GptShape shape_;
  bool recomputes_;
  nn::Embedding tokens_, positions_;
  nn::Dropout dropout_;
  std::vector<nn::TransformerBlock> blocks_;
  std::optional<nn::LayerNorm> norm_;  // Parameters are listed in the order of use, so it is made after the blocks.
};

}  // namespace paddle_dp
