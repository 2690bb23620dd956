#include <paddle_dp/gpt.h>

namespace paddle_dp {
namespace {

// Most of a small table's rows are used in every step, and all of one that is the head too, so its gradient is dense.
constexpr nn::EmbeddingOptions gpt_table{.sparse = false, .deviation = 0.02};

}  // namespace

Gpt::Gpt(const std::string& config, const ModelOptions& options, Generator rng)
    : LanguageModel(config),
      shape_(GptShape::from_config(config)),
      recomputes_(options.recompute),
      tokens_(add_module("tokens", nn::Embedding{shape_.vocabulary, shape_.width, rng, gpt_table})),
      positions_(add_module("positions", nn::Embedding{shape_.positions, shape_.width, rng, gpt_table})),
      dropout_(add_module("dropout", nn::Dropout{options.dropout.value_or(0), rng})) {
  const nn::TransformerBlockOptions of_blocks{.hidden_width = shape_.hidden_width,
                                              .activation = shape_.gpt2 ? gelu_tanh : gelu,
                                              .epsilon = shape_.epsilon,
                                              .dropout = options.dropout.value_or(0)};
  for (int64_t i = 0; i < shape_.depth; ++i) {
    blocks_.push_back(
        add_module("blocks." + std::to_string(i), nn::TransformerBlock{shape_.width, shape_.heads, rng, of_blocks}));
  }
  norm_ = add_module("norm", nn::LayerNorm{shape_.width, shape_.epsilon});
  if (shape_.gpt2) {
    set_head(tokens_.weight);
  } else {
    const nn::Linear head = add_module("head", nn::Linear{shape_.width, shape_.vocabulary, rng});
    set_head(head.weight, head.bias);
  }
}

int64_t Gpt::activations_of_token() const {
  const int64_t of_block = 8 * shape_.width + 2 * shape_.hidden_width;
  return recomputes_ ? shape_.depth * shape_.width + of_block : shape_.depth * of_block;
}

Variable Gpt::hidden_states(const TokenSequences& tokens, KeyValueCache* cache) const {
  const Variable first = dropout_(tokens_(tokens.ids) + positions_(positions_of(tokens, cache)), tokens.layout());
  Residual x{tokens.offsets ? unsqueeze(first, 0) : first};
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const AttentionOptions options{
        .causal = true, .offsets = tokens.offsets, .past = cache != nullptr ? &(*cache)[i] : nullptr};
    const auto run = [block = blocks_[i], x, options] { return block.advance(x, options); };
    x = recomputes_ && cache == nullptr ? Residual{recompute([run] { return run().sum(); })} : run();
  }
  const Variable normed = norm_->of_sum(x).normed;
  return tokens.offsets ? squeeze(normed, 0) : normed;
}

}  // namespace paddle_dp
