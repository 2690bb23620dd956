#pragma once

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace paddle_dp::test {

/// Points "x"[4] whose "labels" are the largest of their first three coordinates, with some "words"[2] below 20.
inline TensorDataset toy_data(int64_t samples, uint64_t seed = 1) {
  Generator rng{seed};
  const Tensor x = rng.normal({samples, 4});
  return TensorDataset(
      {{"x", x}, {"labels", argmax(x.slice(1, 0, 3))}, {"words", rng.uniform({samples, 2}, 0, 20).to(int64)}});
}

struct ToyNet : nn::Module {
  explicit ToyNet(Generator rng = Generator{2}, bool sparse = true, double dropped = 0)
      : words(add_module("words", nn::Embedding{20, 8, rng, {.sparse = sparse, .deviation = 0.1}})),
        hidden(add_module("hidden", nn::Linear{4, 8, rng})),
        dropout(add_module("dropout", nn::Dropout{dropped, rng})),
        head(add_module("head", nn::Linear{8, 3, rng})) {}

  Variable features(const Batch& batch) const {
    return dropout(tanh(hidden(batch["x"]) + sum(words(batch["words"]), {1})));
  }
  Variable operator()(const Batch& batch) const { return head(features(batch)); }

  nn::Embedding words;
  nn::Linear hidden;
  nn::Dropout dropout;
  nn::Linear head;
};

inline Loss toy_loss(const Variable& logits, const Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); }

}  // namespace paddle_dp::test
