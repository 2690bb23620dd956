#include "tests/support/errors.h"
#include "tests/support/tensors.h"
#include "tests/text/text_job.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class AdaptedGpt : public TextJob {
 protected:
  AdaptedGpt() : TextJob("train-gpt") {
    std::string text;
    for (int i = 0; i < 40; ++i) text += "a cat sat on " + std::to_string(i) + " mats\n";
    folder.write("text", text);
  }

  void publish(const std::string& type) {
    const nlohmann::json tied{{"tie_word_embeddings", true}};
    tiny_language_model(type, tied).save(folder / "model/", {.dtype = bfloat16});
  }
  double held_out_loss(int ranks, const std::string& flags) {
    return train(ranks, "--data text --context 8 --batch 4 " + flags)["metrics"]["loss"];
  }
};

TEST_F(AdaptedGpt, ShardedItGivesTheSameBitsTokensAndFileAndResumesEitherWay) {
  publish("gpt2");
  const std::string job = "--data text --context 8 --batch 5 --schedule constant --reproducible --sample 4 --steps ";
  const nlohmann::json whole = train(1, job + "4 --init model --save whole/");
  train(3, job + "2 --init model --checkpoint-dir ck --shard-parameters");
  train(1, job + "3 --checkpoint-dir ck");
  const nlohmann::json resumed = train(2, job + "4 --checkpoint-dir ck --shard-parameters --save sharded/");
  EXPECT_EQ(resumed["weights_digest"][1], whole["weights_digest"][0]);
  EXPECT_EQ(resumed["sample_ids"], whole["sample_ids"]);
  EXPECT_EQ(read_file(folder / "sharded/model.safetensors"), read_file(folder / "whole/model.safetensors"));
}

TEST_F(AdaptedGpt, LoraGivesOneAnswerOnAnyRanks) {
  publish("llama");
  expect_one_answer("--data text --context 8 --lora 2 --shard-parameters");
}

TEST_F(AdaptedGpt, AnAdapterLearnsAndScoresTheSameFromItsFolderItsCheckpointAndMerged) {
  for (const std::string type : {"llama", "gpt2"}) {
    publish(type);
    const double before = held_out_loss(1, "--init model --steps 0");
    const double after = held_out_loss(
        2, "--init model --lora 2 --lora-alpha 6 --steps 8 --lr 0.03 --save lora --checkpoint-dir " + type);
    EXPECT_LT(after, before - 0.05);
    EXPECT_NEAR(held_out_loss(1, "--init model --adapter lora --steps 0"), after, 1e-5);
    EXPECT_NEAR(held_out_loss(2, "--init " + type + " --steps 0 --shard-parameters --merge-lora --save merged/"), after,
                1e-5);
    EXPECT_NEAR(held_out_loss(1, "--init merged --steps 0"), after, 1e-4);
    EXPECT_THAT(launch(1, "--init model --adapter lora --merge-lora --save merged/").output,
                Not(HasSubstr("other weights")));
    EXPECT_NEAR(held_out_loss(1, "--init merged --steps 0"), after, 1e-4);
    EXPECT_THAT(launch(1, "--init merged --adapter lora --steps 0").output, HasSubstr("trained on other weights"));
  }
  const NamedTensors saved = load_safetensors(folder / "lora/adapter_model.safetensors").tensors;
  EXPECT_EQ(saved.size(), 2 * 4 * 2);
  EXPECT_EQ(saved.at("base_model.model.transformer.h.1.attn.c_attn.lora_B.weight").shape(), Shape({48, 2}));
  const auto model = LanguageModel::load(Pretrained::load(folder / "model").with_adapter(folder / "lora"));
  EXPECT_EQ(model->state().at("tokens.weight").dtype(), bfloat16);
}

TEST_F(AdaptedGpt, SlipsWithAdaptersAreNamed) {
  publish("llama");
  train(1, "--init model --steps 0 --lora 2 --lora-targets q_proj,v_proj --save lora/");
  train(1, "--init model --data text --steps 1 --checkpoint-dir whole");
  train(1, "--init model --data text --steps 1 --checkpoint-dir fresh --lora 2");
  for (const auto& [flags, message] : std::map<std::string, std::string>{
           {"--lora 2 --data text", "give that as --init"},
           {"--init lora", "Give its model as --init and this as --adapter"},
           {"--init model --lora 2 --lora-targets query", "whose names end in down_proj, gate_proj"},
           {"--init model --adapter lora --lora 4", "has the rank 2"},
           {"--init model --lora 2 --save model", "beside the whole model"},
           {"--init model --save lora", "beside the adapter"},
           {"--data text --checkpoint-dir whole --adapter lora", "a run without LoRA"},
           {"--data text --checkpoint-dir fresh --adapter lora", "--adapter was not given"},
           {"--init model --lora 2 --save adapter_model.safetensors", "an adapter's folder"},
           {"--init model --merge-lora", "needs --lora or --adapter"}}) {
    EXPECT_THAT(launch(1, flags + " --steps 0").output, HasSubstr(message));
  }
  nlohmann::json config = nlohmann::json::parse(read_file(folder / "lora/adapter_config.json"));
  config["use_dora"] = true;
  folder.write("lora/adapter_config.json", config.dump());
  EXPECT_THAT(error_of([&] { Pretrained::load(folder / "model").with_adapter(folder / "lora"); }),
              HasSubstr("use_dora"));
}

class AdaptedBert : public TextJob {
 protected:
  AdaptedBert() : TextJob("train-bert") {}
};

TEST_F(AdaptedBert, ItsNewHeadAndClassesGoWithTheAdapter) {
  std::string rows = "text,label\n";
  for (int i = 0; i < 12; ++i) rows += i % 2 == 0 ? "a good film,yes\n" : "very bad,no\n";
  folder.write("rows.csv", rows);
  for (const std::string type : {"bert", "roberta"}) {
    tiny_encoder(type).save(folder / "model/");
    const std::string job = "--init model --test rows.csv ";
    const nlohmann::json trained =
        train(2, job + "--data rows.csv --lora 2 --steps 12 --lr 0.02 --shard-parameters --save lora/");
    const nlohmann::json loaded = train(1, job + "--adapter lora");
    EXPECT_EQ(trained["metrics"]["accuracy"], 1);
    EXPECT_EQ(loaded["classes"], nlohmann::json({"no", "yes"}));
    EXPECT_NEAR(loaded["metrics"]["loss"].get<double>(), trained["metrics"]["loss"].get<double>(), 1e-6);
  }
}

TEST_F(AdaptedBert, AnAdapterWithANewHeadFillsInMasks) {
  tiny_encoder("bert").save(folder / "model/");
  std::string text;
  for (int i = 0; i < 30; ++i) text += "a very good film .\n";
  folder.write("text", text);
  folder.write("masks", "a [MASK] film\n");
  const std::string job = "--task mlm --init model --max-tokens 16 --predict masks ";
  train(2, job + "--data text --lora 2 --steps 2 --shard-parameters --save lora/ --output trained");
  train(1, job + "--adapter lora --output loaded");
  EXPECT_EQ(read_file(folder / "loaded"), read_file(folder / "trained"));
}

}  // namespace
}  // namespace paddle_dp::test
