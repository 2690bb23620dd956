#pragma once

#include "models/text/networks/heads.h"
#include "models/text/networks/llama_shape.h"

namespace paddle_dp {

/// What a block needs to know of the tokens besides their vectors.
struct TokenPlacement {
  RotaryOptions rotary;
  AttentionOptions attention;
  nn::SampleLayout layout;
};

class LlamaBlock : public nn::Module {
 public:
  LlamaBlock(const LlamaShape& shape, double dropout, Generator& rng)
      : heads_(shape.heads),
        key_heads_(shape.key_heads),
        activation_(shape.activation),
        norm1_(add_module("input_layernorm", nn::RmsNorm{shape.width, shape.epsilon})),
        query_(add_linear("self_attn.q_proj", shape.width, heads_ * shape.head_width, shape.has_input_bias, rng)),
        key_(add_linear("self_attn.k_proj", shape.width, key_heads_ * shape.head_width, shape.has_input_bias, rng)),
        value_(add_linear("self_attn.v_proj", shape.width, key_heads_ * shape.head_width, shape.has_input_bias, rng)),
        out_(add_linear("self_attn.o_proj", heads_ * shape.head_width, shape.width, shape.has_output_bias, rng)),
        norm2_(add_module("post_attention_layernorm", nn::RmsNorm{shape.width, shape.epsilon})),
        gate_(add_linear("mlp.gate_proj", shape.width, shape.hidden_width, shape.has_feed_forward_bias, rng)),
        up_(add_linear("mlp.up_proj", shape.width, shape.hidden_width, shape.has_feed_forward_bias, rng)),
        down_(add_linear("mlp.down_proj", shape.hidden_width, shape.width, shape.has_feed_forward_bias, rng)),
        dropout_(add_module("dropout", nn::Dropout{dropout, rng})) {}

  Residual operator()(const Residual& x, const TokenPlacement& placement) const {
    const NormedResidual first = norm1_.of_sum(x);
    const Variable attended = dropout_(attend(first.normed, placement), placement.layout);
    const NormedResidual second = norm2_.of_sum({first.sum, attended});
    // One more pass in backward spares a quarter of what the feed-forward network would keep.
    const Variable gated = recompute([activation = activation_, gates = gate_(second.normed),
                                      values = up_(second.normed)] { return activation(gates) * values; });
    return {second.sum, dropout_(down_(gated), placement.layout)};
  }

 private:
  nn::Linear add_linear(const std::string& name, int64_t inputs, int64_t outputs, bool bias, Generator& rng) {
    return add_module(name, nn::Linear{inputs, outputs, rng, {.bias = bias}});
  }

  Variable attend(const Variable& x, const TokenPlacement& placement) const {
    const Variable queries = rotary(as_heads(query_(x), heads_), placement.rotary);
    const Variable keys = rotary(as_heads(key_(x), key_heads_), placement.rotary);
    return out_(joined_heads(attention(queries, keys, as_heads(value_(x), key_heads_), placement.attention)));
  }

  int64_t heads_, key_heads_;
  ActivationFunction activation_;
  nn::RmsNorm norm1_;
  nn::Linear query_, key_, value_, out_;
  nn::RmsNorm norm2_;
  nn::Linear gate_, up_, down_;
  nn::Dropout dropout_;
};

}  // namespace paddle_dp
