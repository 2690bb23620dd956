#pragma once

#include "models/text/networks/encoder_shape.h"
#include "models/text/networks/heads.h"

// The parts of an `Encoder`.
namespace paddle_dp {

class EncoderEmbeddings : public nn::Module {
 public:
  EncoderEmbeddings(const EncoderShape& shape, Generator& rng)
      : words(add_table("word_embeddings", shape.vocabulary, shape, rng)),
        positions_(add_table("position_embeddings", shape.position_rows, shape, rng)),
        types_(add_table("token_type_embeddings", shape.token_types, shape, rng)),
        tasks_(add_table("task_type_embeddings", shape.task_types, shape, rng)),
        norm_(add_module("LayerNorm", nn::LayerNorm{shape.width, shape.epsilon})),
        dropout_(add_module("dropout", nn::Dropout{shape.hidden_dropout, rng})),
        padding_id_(shape.padding_id) {}

  Variable operator()(const TokenSequences& tokens) const {
    Variable x = embedding(words, tokens.ids) + embedding(positions_, rows_of_positions(tokens));
    if (types_) x += tokens.types && types_.size(0) > 1 ? embedding(types_, tokens.types) : types_[0];
    if (tasks_) x += tasks_[0];
    return dropout_(norm_(x), tokens.layout());
  }

  Variable words;

 private:
  Variable add_table(const std::string& name, int64_t rows, const EncoderShape& shape, Generator& rng) {
    if (rows == 0) return {};
    return add_module(name, nn::Embedding{rows, shape.width, rng, {.sparse = false, .deviation = shape.deviation}})
        .weight;
  }

  Tensor rows_of_positions(const TokenSequences& tokens) const {
    if (!padding_id_) return tokens.positions();
    if (!tokens.offsets) {
      const Tensor counts = not_equal(tokens.ids, *padding_id_);
      return (cumsum(counts, 1) * counts + *padding_id_).value();
    }
    Tensor rows = tokens.positions().broadcast_to(tokens.ids.shape()).clone();
    int64_t* row = rows.data<int64_t>();
    int64_t counted = 0;
    for (const int64_t id : tokens.ids.to_vector<int64_t>()) {
      if (*row == 0) counted = 0;
      *row++ = *padding_id_ + (id == *padding_id_ ? 0 : ++counted);
    }
    return rows;
  }

  Variable positions_, types_, tasks_;
  nn::LayerNorm norm_;
  nn::Dropout dropout_;
  std::optional<int64_t> padding_id_;
};

class EncoderBlock : public nn::Module {
 public:
  EncoderBlock(const EncoderShape& shape, const EncoderNames::Block& names, Generator& rng)
      : heads_(shape.heads),
        activation_(shape.activation),
        query_(add_module(names.query, nn::Linear{shape.width, shape.width, rng})),
        key_(add_module(names.key, nn::Linear{shape.width, shape.width, rng})),
        value_(add_module(names.value, nn::Linear{shape.width, shape.width, rng})),
        out_(add_module(names.out, nn::Linear{shape.width, shape.width, rng})),
        norm1_(add_module(names.norm1, nn::LayerNorm{shape.width, shape.epsilon})),
        up_(add_module(names.up, nn::Linear{shape.width, shape.hidden_width, rng})),
        down_(add_module(names.down, nn::Linear{shape.hidden_width, shape.width, rng})),
        norm2_(add_module(names.norm2, nn::LayerNorm{shape.width, shape.epsilon})),
        of_probabilities_(add_module("attention_dropout", nn::Dropout{shape.attention_dropout, rng})),
        of_attention_(add_module("attention_output_dropout", nn::Dropout{shape.attention_output_dropout, rng})),
        of_output_(add_module("output_dropout", nn::Dropout{shape.hidden_dropout, rng})) {}

  /// It gives the new vectors of `wanted`, which are all of `x` or some of each sequence. `options` tells the sequences
  /// apart, by their offsets or by a mask.
  Variable operator()(const Variable& wanted, const Variable& x, AttentionOptions options) const {
    const Variable queries = as_heads(query_(wanted), heads_);
    const Variable keys = as_heads(key_(x), heads_);
    options.dropout = of_probabilities_;
    const Variable mixed = attention(queries, keys, as_heads(value_(x), heads_), options);
    const nn::SampleLayout layout{.offsets = options.offsets};
    const Variable half_way = norm1_.of_sum({wanted, of_attention_(out_(joined_heads(mixed)), layout)}).normed;
    const Variable hidden = up_.activated(half_way, activation_);
    return norm2_.of_sum({half_way, of_output_(down_(hidden), layout)}).normed;
  }

 private:
  int64_t heads_;
  ActivationFunction activation_;
  nn::Linear query_, key_, value_, out_;
  nn::LayerNorm norm1_;
  nn::Linear up_, down_;
  nn::LayerNorm norm2_;
  nn::Dropout of_probabilities_, of_attention_, of_output_;
};

/// With the initial weights that transformers gives a new head.
inline nn::Linear new_head_layer(int64_t outputs, const EncoderShape& shape, Generator& rng) {
  nn::Linear layer{shape.width, outputs, rng};
  layer.weight.value().copy_from(rng.normal(layer.weight.shape(), 0, shape.deviation));
  layer.bias.value().fill(0);
  return layer;
}

struct ClassifierHead : nn::Module {
  ClassifierHead(const EncoderShape& shape, int64_t classes, Generator rng)
      : activation(shape.pooler_activation),
        first_dropout(add_module("pooler_dropout", nn::Dropout{shape.pooler_dropout, rng})),
        pooler(add_module(shape.names.pooler, new_head_layer(shape.width, shape, rng))),
        second_dropout(add_module("classifier_dropout", nn::Dropout{shape.classifier_dropout, rng})),
        out(add_module(shape.names.classifier, new_head_layer(classes, shape, rng))) {}

  Variable operator()(const Variable& x) const { return out(second_dropout(activation(pooler(first_dropout(x))))); }

  ActivationFunction activation;
  nn::Dropout first_dropout;
  nn::Linear pooler;
  nn::Dropout second_dropout;
  nn::Linear out;
};

struct MaskedTokenHead : nn::Module {
  MaskedTokenHead(const EncoderShape& shape, const Variable& words, Generator rng)
      : activation(shape.transform_activation),
        dense(add_module(shape.names.transform, new_head_layer(shape.width, shape, rng))),
        norm(add_module(shape.names.transform_norm, nn::LayerNorm{shape.width, shape.epsilon})),
        weight(shape.ties_decoder
                   ? add_parameter(shape.names.decoder + ".weight", words)
                   : add_parameter(shape.names.decoder + ".weight", rng.normal(words.shape(), 0, shape.deviation))),
        bias(add_parameter(shape.ties_decoder ? shape.names.decoder_bias : shape.names.decoder + ".bias",
                           Tensor::zeros({shape.vocabulary}))) {}

  Variable transform(const Variable& x) const { return norm(dense.activated(x, activation)); }

  ActivationFunction activation;
  nn::Linear dense;
  nn::LayerNorm norm;
  Variable weight, bias;
};

}  // namespace paddle_dp
