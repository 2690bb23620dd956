#pragma once

#include <paddle_dp/encoder.h>

#include "models/text/networks/config.h"

namespace paddle_dp {

/// The published names of an encoder's parts, which are all that most of the families differ in.
struct EncoderNames {
  /// What all names but the heads' start with, such as "bert.".
  std::string body;
  std::string blocks;
  struct Block {
    std::string query, key, value, out, norm1, up, down, norm2;
  } block;
  /// A classifier's two layers.
  std::string pooler, classifier;
  /// The head for masked tokens.
  std::string transform, transform_norm, decoder, decoder_bias;
  /// What the names of its classes in `transformers` start with.
  std::string architecture;
};

/// What the config.json of an encoder asks for.
struct EncoderShape {
  /// `dropout` replaces all its rates.
  EncoderShape(const Config& config, std::optional<double> dropout);

  /// The most tokens in a sequence.
  int64_t positions() const { return position_rows - (padding_id ? *padding_id + 1 : 0); }

  EncoderNames names;
  int64_t vocabulary, width, depth, heads, hidden_width;
  /// Rows of the tables that are added to the tokens' vectors. With 0, there is no such table.
  int64_t position_rows, token_types = 0, task_types = 0;
  /// RoBERTa's. Positions start after it, and a padding token in the text has it as its position.
  std::optional<int64_t> padding_id;
  double epsilon = 1e-12;
  ActivationFunction activation, pooler_activation = tanh, transform_activation;
  /// On the embeddings, and on what the feed-forward network adds.
  double hidden_dropout;
  /// On the attention's probabilities, and on what it adds.
  double attention_dropout, attention_output_dropout;
  /// Before and after a classifier's first layer.
  double pooler_dropout = 0, classifier_dropout;
  double deviation;
  bool ties_decoder;
};

/// The config of the same encoder with `head`.
std::string config_with_head(const std::string& config, const EncoderHead& head);

/// Turns stored tensors into those that `model` loads. The tensors of other heads are dropped, and missing ones of its
/// own head become the model's. Returns the names of those.
std::vector<std::string> fit_encoder_weights(const nn::Module& model, const EncoderNames& names, bool keeps_classifier,
                                             NamedTensors& tensors);

}  // namespace paddle_dp
