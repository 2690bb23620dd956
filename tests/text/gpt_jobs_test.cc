#include "tests/text/text_job.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

class GptJob : public TextJob {
 protected:
  GptJob() : TextJob("train-gpt") {
    tiny_language_model("llama", {{"tie_word_embeddings", true}}).save(folder / "model/", {.shard_bytes = 30'000});
    std::string text, pairs;
    for (int i = 0; i < 40; ++i) {
      text += "a cat sat on " + std::to_string(i) + " mats\n";
      pairs += nlohmann::json{{"prompt", std::string(1 + i % 7, 'x') + '?'}, {"completion", " cat!"}}.dump() + '\n';
    }
    folder.write("text", text);
    folder.write("pairs", pairs);
  }

  Outcome tokenize(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), built("bin/paddle-dp-tokenize"));
    return run(arguments, {.directory = folder.path()});
  }
};

TEST_F(GptJob, CompletionsGiveOneAnswerOnAnyRanks) { expect_one_answer("--data pairs"); }

TEST_F(GptJob, ALearntCompletionIsGeneratedFromTheSavedFolderAndEnds) {
  EXPECT_EQ(train(2, "--init model --data pairs --context 8 --steps 40 --lr 0.03 --save tuned/")["texts_cut"], 10);
  EXPECT_EQ(read_file(folder / "tuned/tokenizer.json"), read_file(folder / "model/tokenizer.json"));
  const Outcome outcome = launch(1, "--init tuned --steps 0 --prompt xx? --sample 9 --beams 2");
  EXPECT_THAT(outcome.output, HasSubstr("xx? cat!\n"));
  const auto report = nlohmann::json::parse(read_file(folder / "report.json"));
  EXPECT_EQ(report["sample"], " cat!");
  EXPECT_EQ(report["sample_ids"], nlohmann::json({258, '!', 259}));
}

TEST_F(GptJob, ATokenFileTrainsAsItsTextDoesAndOnlyWithItsTokenizer) {
  EXPECT_EQ(tokenize({"--model", "model", "--lines", folder.write("lines", "a cat\r\n\nat")}).output,
            "97 258\n\n257\n");
  EXPECT_EQ(tokenize({"--model", "model", "text", "--output", "ids"}).status, 0);
  EXPECT_THAT(tokenize({"--model", "model", "text", "--output", "text"}).output, HasSubstr("would replace text"));
  EXPECT_THAT(tokenize({"--model", "model", "--output", "lines", "text"}).output,
              HasSubstr("lines, which is not a token file"));
  EXPECT_THAT(launch(1, "--init model --data ids").output, HasSubstr("give it as --tokens"));
  EXPECT_EQ(train(1, "--init model --tokens ids --steps 2")["losses"],
            train(1, "--init model --data text --steps 2")["losses"]);

  nlohmann::json other = tiny_bpe();
  other["added_tokens"] = added_tokens({"<stop>"});
  folder.write("model/tokenizer.json", other.dump());
  EXPECT_THAT(launch(1, "--init model --tokens ids").output, HasSubstr("ids: was made with another tokenizer"));
  std::filesystem::remove(folder / "model/tokenizer.json");
  EXPECT_THAT(launch(1, "--init model --data text").output, HasSubstr("model: has no tokenizer.json"));
}

}  // namespace
}  // namespace paddle_dp::test
