#include <paddle_dp/llama.h>

#include "models/text/networks/llama_block.h"

namespace paddle_dp {

struct Llama::Layers {
  LlamaShape shape;
  bool recomputes;
  nn::Embedding tokens;
  nn::Dropout dropout;
  std::vector<LlamaBlock> blocks;
  nn::RmsNorm norm;
};

Llama::Llama(const std::string& config, const ModelOptions& options, Generator rng) : LanguageModel(config) {
  const LlamaShape shape(Config::parse(config));
  const double rate = options.dropout.value_or(0);
  const nn::Embedding tokens = add_module(
      "model.embed_tokens", nn::Embedding{shape.vocabulary, shape.width, rng, {.sparse = false, .deviation = 0.02}});
  const nn::Dropout dropout = add_module("dropout", nn::Dropout{rate, rng});
  std::vector<LlamaBlock> blocks;
  for (int64_t i = 0; i < shape.depth; ++i)
    blocks.push_back(add_module(fmt::format("model.layers.{}", i), LlamaBlock{shape, rate, rng}));
  const nn::RmsNorm norm = add_module("model.norm", nn::RmsNorm{shape.width, shape.epsilon});
  set_head(shape.ties_head
               ? add_parameter("lm_head.weight", tokens.weight)
               : add_module("lm_head", nn::Linear{shape.width, shape.vocabulary, rng, {.bias = false}}).weight);
  layers_ = std::make_shared<Layers>(Layers{shape, options.recompute, tokens, dropout, blocks, norm});
}

Variable Llama::hidden_states(const TokenSequences& tokens, KeyValueCache* cache) const {
  const LlamaShape& shape = layers_->shape;
  TokenPlacement placement{{.positions = positions_of(tokens, cache), .frequencies = shape.frequencies},
                           {.causal = true, .scale = shape.scale, .offsets = tokens.offsets},
                           tokens.layout()};
  Residual x{layers_->dropout(layers_->tokens(tokens.ids), placement.layout)};
  for (size_t i = 0; i < layers_->blocks.size(); ++i) {
    placement.attention.window = shape.windows[i];
    placement.attention.past = cache != nullptr ? &(*cache)[i] : nullptr;
    const auto run = [layers = layers_, i, x, placement] { return layers->blocks[i](x, placement); };
    x = layers_->recomputes && cache == nullptr ? Residual{recompute([run] { return run().sum(); })} : run();
  }
  return layers_->norm.of_sum(x).normed;
}

int64_t Llama::depth() const { return layers_->shape.depth; }
int64_t Llama::heads() const { return layers_->shape.heads; }
int64_t Llama::positions() const { return layers_->shape.positions; }

int64_t Llama::activations_of_token() const {
  const LlamaShape& shape = layers_->shape;
  const int64_t of_block =
      4 * shape.width + 2 * (shape.heads + shape.key_heads) * shape.head_width + 3 * shape.hidden_width;
  return layers_->recomputes ? shape.depth * shape.width + of_block : shape.depth * of_block;
}

void Llama::adapt_weights(NamedTensors& tensors) const {
  NamedTensors own;
  for (const auto& [name, tensor] : tensors) {
    // Older files hold the rotary frequencies, which transformers ignores too.
    if (name.ends_with(".inv_freq")) continue;
    if (name.starts_with("model.") || name.starts_with("lm_head.")) {
      own[name] = tensor;
    } else {
      own.try_emplace("model." + name, tensor);  // An adapter's tensor has the full name, and takes this one's place.
    }
  }
  tensors = std::move(own);
}

}  // namespace paddle_dp
