#pragma once

#include <paddle_dp/language_model.h>

namespace paddle_dp {

/// Llama, Mistral and Qwen2: RMS norms, rotary positions, grouped keys and values, and a gated feed-forward network.
/// Its parameters have their published names.
class Llama : public LanguageModel {
 public:
  /// Throws `InvalidArgument` for a config that is another model's, or asks for what this class does not do.
  Llama(const std::string& config, const ModelOptions& options, Generator rng);

  Variable hidden_states(const TokenSequences& tokens, KeyValueCache* cache = nullptr) const override;
  int64_t depth() const override;
  int64_t heads() const override;
  int64_t positions() const override;
  int64_t activations_of_token() const override;

 private:
  void adapt_weights(NamedTensors& tensors) const override;

  struct Layers;
  std::shared_ptr<const Layers> layers_;
};

}  // namespace paddle_dp
