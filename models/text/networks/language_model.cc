#include <paddle_dp/gpt.h>
#include <paddle_dp/llama.h>

#include "models/text/networks/config.h"

namespace paddle_dp {

std::unique_ptr<LanguageModel> LanguageModel::create(const Pretrained& stored, const ModelOptions& options,
                                                     Generator rng) {
  auto model = reading_file(stored.source + ": config.json", [&]() -> std::unique_ptr<LanguageModel> {
    require_weights_for(stored);
    const std::string type = stored.type();
    if (type == "gpt2" || type == "paddle-dp-gpt") return std::make_unique<Gpt>(stored.config, options, rng);
    require(type == "llama" || type == "mistral" || type == "qwen2",
            "describes a model of the type '{:.80}', and the language models are gpt2, llama, mistral and qwen2. "
            "BERT and its kin are encoders, which train-bert trains",
            type);
    return std::make_unique<Llama>(stored.config, options, rng);
  });
  reading_file(stored.source, [&] { model->add_adapter(stored, options, {"CAUSAL_LM"}, rng.fork(2)); });
  return model;
}

std::unique_ptr<LanguageModel> LanguageModel::load(const Pretrained& stored, const ModelOptions& options,
                                                   Generator rng) {
  std::unique_ptr<LanguageModel> model = create(stored, options, rng.without_tensors());
  load_published_weights(*model, stored);
  return model;
}

Tensor LanguageModel::positions_of(const TokenSequences& tokens, const KeyValueCache* cache) const {
  const int64_t first = cache != nullptr ? cache->length() : 0;
  require(first + tokens.longest() <= positions(), "a sequence has {} tokens, and the model takes at most {}",
          first + tokens.longest(), positions());
  return tokens.positions(first);
}

}  // namespace paddle_dp
