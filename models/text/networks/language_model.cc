#include <paddle_dp/gpt.h>
#include <paddle_dp/llama.h>
#include <paddle_dp/onnx.h>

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

void LanguageModel::export_onnx(const std::filesystem::path& path) const {
  const nn::EvaluationMode mode(*this);
  const NoGrad unrecorded;
  const Autocast in_full(std::nullopt);
  std::vector<onnx::Input> inputs{
      {"input_ids", Tensor::zeros({1, 1}, int64, head_weight_.device()), {{0, "batch"}, {1, "length"}}}};
  const onnx::SizeLimits limits{.most =
                                    std::min<int64_t>(positions() / 2, 32)};  // No size is rounded, so short runs do.
  onnx::ExportOptions options{.outputs = {"logits"},
                              .limits = {{"length", limits}, {"past", limits}},
                              .metadata = {{"positions", std::to_string(positions())}}};
  KeyValueCache example;
  hidden_states(inputs[0].example, &example);
  for (int64_t layer = 0; layer < depth(); ++layer) {
    for (const auto& [part, past] : {std::pair("key", example[layer].keys), {"value", example[layer].values}}) {
      inputs.push_back({fmt::format("past_key_values.{}.{}", layer, part), past.value(), {{0, "batch"}, {2, "past"}}});
      options.outputs.push_back(fmt::format("present.{}.{}", layer, part));
    }
  }
  const auto step = [&](const std::vector<Tensor>& given) {
    KeyValueCache cache;
    for (int64_t layer = 0; layer < depth(); ++layer) cache[layer] = {given[2 * layer + 1], given[2 * layer + 2]};
    std::vector outputs{logits(hidden_states(given[0], &cache))};
    for (int64_t layer = 0; layer < depth(); ++layer)
      outputs.insert(outputs.end(), {cache[layer].keys, cache[layer].values});
    return outputs;
  };
  onnx::export_function(path, inputs, step, options);
}

Tensor LanguageModel::positions_of(const TokenSequences& tokens, const KeyValueCache* cache) const {
  const int64_t first = cache != nullptr ? cache->length() : 0;
  require(first + tokens.longest() <= positions(), "a sequence has {} tokens, and the model takes at most {}",
          first + tokens.longest(), positions());
  return tokens.positions(first);
}

}  // namespace paddle_dp
