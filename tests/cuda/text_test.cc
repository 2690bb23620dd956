// The text models on a card, beside the CPU.
#include <gmock/gmock.h>
#include <paddle_dp/generation.h>

#include "tests/support/tensors.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {
namespace {

NamedTensors text_outcome_on(Device device, const std::string& type) {
  const Tensor ids = Tensor::from<int64_t>({5, 9, 7, 12, 6, 8, 19}).to(device);
  const Tensor labels = Tensor::from<int64_t>({ignored_label, 7, 12, 6, ignored_label, 19, 3}).to(device);
  const TokenSequences tokens{ids, Tensor::from<int64_t>({0, 5, 7}).to(device)};
  NamedTensors outcome;
  const auto differentiate = [&](const nn::Module& model, const Loss& loss) {
    loss.backward();
    for (const auto& [name, parameter] : model.named_parameters()) {
      if (parameter.requires_grad()) outcome[name] = parameter.grad();
    }
  };
  if (type == "gpt2" || type == "mistral" || type == "qwen2") {
    Pretrained stored = tiny_language_model(type);
    ModelOptions options{.dropout = 0.1};
    if (type == "qwen2") {  // With LoRA, on matrices in 16 bits.
      for (auto& [name, tensor] : stored.weights) tensor = tensor.to(bfloat16);
      options.lora.emplace();
    }
    const auto model = LanguageModel::load(stored, options);
    model->to(device);
    differentiate(*model, model->loss(model->hidden_states(tokens), labels));
    outcome["beams"] = Tensor::from(generate(*model, std::array<int64_t, 1>{5}, {.max_tokens = 4, .beams = 2}));
    return outcome;
  }
  const EncoderHead head = type == "bert" ? EncoderHead{EncoderHead::Kind::classifier, {"a", "b"}}
                                          : EncoderHead{EncoderHead::Kind::masked_tokens};
  const Encoder model = Encoder::load(tiny_encoder(type), head);
  model.to(device);
  differentiate(model, type == "bert" ? nn::cross_entropy(model.class_logits(tokens), arange(2, device))
                                      : model.masked_token_loss(model.hidden_states(tokens), labels));
  return outcome;
}

TEST(TextModelsOnACard, GiveTheGradientsAndTokensOfTheCpu) {
  Device card;
  try {
    card = choose_device(DeviceKind::gpu);
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  for (const char* type : {"gpt2", "mistral", "qwen2", "bert", "roberta"})
    EXPECT_TRUE(is_close(text_outcome_on(card, type), text_outcome_on(cpu, type), 1e-4)) << type;
}

}  // namespace
}  // namespace paddle_dp::test
