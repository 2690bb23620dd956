#include "models/networks/gpt.h"

namespace paddle_dp::models {
namespace {

struct CausalBlock : nn::Module {
  CausalBlock(const nn::TransformerBlock& inner, bool saves_memory)
      : block(add_module("", inner)), recomputes(saves_memory) {}

  Variable operator()(const Variable& x) const {
    if (!recomputes) return block(x, {.causal = true});
    return recompute([own = block, x] { return own(x, {.causal = true}); });
  }

  nn::TransformerBlock block;
  bool recomputes;
};

// Most of a small table's rows are used in every step, so a dense gradient costs less.
constexpr nn::EmbeddingOptions gpt_table{.sparse = false, .deviation = 0.02};

}  // namespace

Gpt::Gpt(const GptShape& shape, const GptTraining& training, Generator rng)
    : tokens_(add_module("tokens", nn::Embedding{shape.vocabulary, shape.width, rng, gpt_table})),
      positions_(add_module("positions", nn::Embedding{shape.positions, shape.width, rng, gpt_table})),
      dropout_(add_module("dropout", nn::Dropout{training.dropout, rng})),
      blocks_(add_module("blocks", nn::Sequential{})),
      norm_(add_module("norm", nn::LayerNorm{shape.width, shape.epsilon})) {
  const nn::TransformerBlockOptions options{.hidden_width = shape.hidden_width,
                                            .activation = shape.gpt2 ? gelu_tanh : gelu,
                                            .epsilon = shape.epsilon,
                                            .dropout = training.dropout};
  for (int64_t i = 0; i < shape.depth; ++i)
    blocks_.append(CausalBlock{{shape.width, shape.heads, rng, options}, training.recompute});
  if (!shape.gpt2) head_ = add_module("head", nn::Linear{shape.width, shape.vocabulary, rng});
}

Variable Gpt::operator()(const Variable& ids) const {
  const Variable x = norm_(blocks_(dropout_(tokens_(ids) + slice(positions_.weight, 0, 0, ids.size(1)))));
  return head_ ? (*head_)(x) : linear(x, tokens_.weight);
}

}  // namespace paddle_dp::models
