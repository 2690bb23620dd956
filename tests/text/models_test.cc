#include <gmock/gmock.h>
#include <paddle_dp/gpt.h>

#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/tensors.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

Tensor some_ids() { return Tensor::from<int64_t>({5, 9, 7, 12, 6, 8, 19, 10, 11}); }
TokenSequences packed_ids() { return {some_ids(), Tensor::from<int64_t>({0, 7, 9})}; }
Tensor row_of_ids(int64_t first, int64_t length) { return some_ids().slice(0, first, length).reshape({1, length}); }

TEST(LanguageModels, GiveOneAnswerWholePackedAndFromACache) {
  for (const char* type : {"gpt2", "llama", "mistral", "qwen2"}) {
    SCOPED_TRACE(type);
    const auto model = LanguageModel::load(tiny_language_model(type));
    const Tensor first = (*model)(row_of_ids(0, 7)).value()[0], second = (*model)(row_of_ids(7, 2)).value()[0];
    EXPECT_TRUE(is_close((*model)(packed_ids()).value(), concat(std::vector{first, second}, 0), 1e-5));
    KeyValueCache cache;
    for (const auto& [start, length] : {std::pair{0, 2}, {2, 4}, {6, 1}}) {
      const Variable logits = model->logits(model->hidden_states(row_of_ids(start, length), &cache));
      EXPECT_TRUE(is_close(logits.value()[0], first.slice(0, start, length), 1e-5));
    }
    EXPECT_THAT(error_of([&] { (*model)(Tensor::zeros({1, 49}, int64)); }), HasSubstr("takes at most 48"));
  }
}

TEST(LanguageModels, MistralSeesOnlyItsWindow) {
  const auto last_logits = [](const char* type, int64_t first_token) {
    const Tensor ids = Tensor::from<int64_t>({first_token, 1, 2, 3}, {1, 4});
    return (*LanguageModel::load(tiny_language_model(type, {{"num_hidden_layers", 1}})))(ids).value()[0][3];
  };
  EXPECT_TRUE(is_close(last_logits("mistral", 7), last_logits("mistral", 8), 0));
  EXPECT_FALSE(is_close(last_logits("llama", 7), last_logits("llama", 8), 1e-4));
}

TEST(Encoders, GiveOneAnswerPackedAndAloneAndAfterSaving) {
  const EncoderHead head{EncoderHead::Kind::classifier, {"no", "yes", "maybe"}};
  for (const char* type : {"bert", "roberta", "xlm-roberta", "distilbert", "ernie"}) {
    SCOPED_TRACE(type);
    const ScratchDir dir;
    const Encoder model = Encoder::load(tiny_encoder(type), head, {.dropout = 0});
    const Tensor both = model.class_logits(packed_ids()).value();
    EXPECT_TRUE(is_close(both[1], model.class_logits(row_of_ids(7, 2)).value()[0], 1e-5));
    tiny_description(type).updated(model).save(dir.path());
    const Pretrained saved = Pretrained::load(dir.path());
    EXPECT_EQ(EncoderHead::stored_classes(saved), head.classes);
    EXPECT_TRUE(
        is_close(Encoder::load(saved, head, {.dropout = 0}, Generator{5}).class_logits(packed_ids()).value(), both, 0));
  }
}

TEST(Encoders, TakeOldNamesAndSayWhichWeightsAreNew) {
  const Pretrained current = tiny_encoder("bert", {EncoderHead::Kind::masked_tokens});
  Pretrained old = current;
  old.weights = {{"embeddings.position_ids", arange(48)}};
  for (auto [name, tensor] :
       std::vector<std::pair<std::string, Tensor>>(current.weights.begin(), current.weights.end())) {
    if (name.ends_with("LayerNorm.weight")) name.replace(name.size() - 6, 6, "gamma");
    old.weights[name.starts_with("bert.") ? name.substr(5) : name] = tensor;
  }
  EXPECT_TRUE(is_close(Encoder::load(old, {EncoderHead::Kind::masked_tokens}).state(), current.weights, 0));
  EXPECT_THAT(
      Encoder::load(old, {EncoderHead::Kind::classifier, {"a", "b"}}).new_weights(old.weights),
      ElementsAre("bert.pooler.dense.bias", "bert.pooler.dense.weight", "classifier.bias", "classifier.weight"));
  old.weights.erase("encoder.layer.1.output.dense.bias");
  EXPECT_THAT(error_of([&] { Encoder::load(old); }), HasSubstr("missing: bert.encoder.layer.1.output.dense.bias"));
}

TEST(Pretrained, ComesBackFromShardsOfSixteenBitsAndFromOneFile) {
  const ScratchDir dir;
  const Pretrained model = tiny_language_model("gpt2");
  EXPECT_EQ(model.weights.at("transformer.h.0.mlp.c_fc.weight").shape(), Shape({16, 64}));
  for (int again = 0; again < 2; ++again) model.save(dir / "m/", {.dtype = bfloat16, .shard_bytes = 30'000});
  EXPECT_EQ(std::distance(fs::directory_iterator(dir / "m"), {}), 5);  // Two shards, their index, and two JSON files.
  const Pretrained sharded = Pretrained::load(dir / "m");
  EXPECT_TRUE(is_close(LanguageModel::load(sharded)->published_weights(), model.weights, 1e-2));
  EXPECT_THAT(sharded.config, HasSubstr(R"("dtype": "bfloat16")"));
  EXPECT_TRUE(is_close(load_safetensors_folder(dir / "m").tensors, sharded.weights, 0));
  sharded.save(dir / "one");
  EXPECT_EQ(Pretrained::load(dir / "one").files, model.files);

  fs::remove(dir / "m/model-00002-of-00002-new.safetensors");
  EXPECT_THAT(error_of([&] { Pretrained::load(dir / "m"); }), HasSubstr("lacks the shard model-00002-of-00002-new"));
  model.save(dir / "m");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir / "m"), {}), 3);
  dir.write("m/config.json", R"({"model_type": "edited"})");
  EXPECT_EQ(Pretrained::load(dir / "m").type(), "edited");
  fs::rename(dir / "m/model.safetensors", dir / "m/pytorch_model.bin");
  EXPECT_THAT(error_of([&] { Pretrained::load(dir / "m"); }), HasSubstr("only as pytorch_model.bin"));
}

TEST(Pretrained, ASavedFolderHasOnlyItsOwnTokenizersSettings) {
  const ScratchDir dir;
  Pretrained first = tiny_language_model("gpt2"), cased = tiny_encoder("bert");
  first.files["generation_config.json"] = R"({"eos_token_id": [1, 2], "repetition_penalty": 1.1})";
  first.save(dir.path());
  EXPECT_THAT(Pretrained::load(dir.path()).end_tokens(), ElementsAre(1, 2));
  EXPECT_EQ(first.repetition_penalty(), 1.1);
  nlohmann::json file = tiny_wordpiece();
  file["normalizer"]["lowercase"] = false;
  cased.files["tokenizer.json"] = file.dump();
  cased.save(dir.path());
  EXPECT_FALSE(fs::exists(dir / "generation_config.json"));
  EXPECT_THAT(read_file(dir / "tokenizer_config.json"), HasSubstr(R"("do_lower_case": false)"));

  cased.files["tokenizer_config.json"] = R"({"do_lower_case": true})";
  EXPECT_THAT(error_of([&] { cased.tokenizer(); }),
              HasSubstr("do_lower_case = true, but tokenizer.json does the opposite"));
  first.files["generation_config.json"] = R"({"no_repeat_ngram_size": 3})";
  EXPECT_THAT(error_of([&] { first.repetition_penalty(); }), HasSubstr("no_repeat_ngram_size = 3"));
}

TEST(Pretrained, AnOptionThatWouldChangeTheResultIsRefusedByName) {
  const auto refusal = [](const char* type, const char* changes) {
    return error_of([&] { tiny_language_model(type, nlohmann::json::parse(changes)).tokenizer(); });
  };
  EXPECT_THAT(refusal("gemma", "{}"), HasSubstr("config.json: describes a model of the type 'gemma'"));
  EXPECT_THAT(refusal("llama", R"({"rope_scaling": {"type": "longrope"}})"), HasSubstr("rotary scaling 'longrope'"));
  EXPECT_THAT(refusal("llama", R"({"quantization_config": {}})"), HasSubstr("quantised"));
  EXPECT_THAT(refusal("llama", R"({"hidden_act": "mish"})"), HasSubstr(R"(hidden_act = "mish")"));
  EXPECT_THAT(refusal("gpt2", R"({"scale_attn_weights": false})"), HasSubstr("scale_attn_weights = false"));
  EXPECT_THAT(refusal("gpt2", R"({"n_embd": null})"), HasSubstr("has no n_embd"));
  EXPECT_THAT(refusal("gpt2", R"({"n_embd": "16"})"), HasSubstr(R"(has n_embd = "16", which is not a number)"));
  EXPECT_THAT(refusal("gpt2", R"({"n_embd": 16.5})"), HasSubstr("has n_embd = 16.5, which is not a whole number"));
  EXPECT_EQ(refusal("gpt2", R"({"n_embd": 16.0})"), "no error");
  EXPECT_THAT(refusal("gpt2", R"({"vocab_size": 256})"),
              HasSubstr("has 260 tokens, but the model's vocabulary has 256"));
  EXPECT_THAT(refusal("gpt2", R"({"vocab_size": 3000})"), HasSubstr("vocabulary has 3000"));
  const Pretrained relative = tiny_description("bert", {{"position_embedding_type", "relative_key"}});
  EXPECT_THAT(error_of([&] { Encoder::load(relative); }), HasSubstr("position_embedding_type"));
  Pretrained huge = tiny_language_model("llama");
  huge.config = tiny_description("llama", {{"num_hidden_layers", 1 << 24}}).config;
  EXPECT_THAT(error_of([&] { LanguageModel::load(huge); }), HasSubstr("but the weights have"));
}

}  // namespace
}  // namespace paddle_dp::test
