#include <regex>

#include <gmock/gmock.h>

#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Command = std::vector<std::string>;

class Programs : public testing::Test {
 protected:
  Programs() { write_idx_folder(dir); }

  // What a program, run alone, says as it fails.
  static std::string refusal(Command command) {
    command[0] = built("bin/" + command[0]);
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 1) << outcome.output;
    return outcome.output;
  }

  const ScratchDir dir;
  const std::string images = dir.path();
  const std::string text = dir.write("text", two_topic_text());
};

TEST_F(Programs, GiveTheSameLossesOnOneAndThreeRanksAndTheSameBitsOnAll) {
  for (Command command : {Command{"train-mnist", "--data", images, "--model", "cnn"},
                          {"train-word2vec", "--data", text, "--subsampling", "0"},
                          {"train-gpt", "--data", text, "--depth", "1", "--width", "16", "--context", "8", "--dropout",
                           "0.1", "--recompute"},
                          {"train-lstm", "--data", text, "--width", "16", "--context", "8", "--model", "gru"}}) {
    SCOPED_TRACE(command[0]);
    command.insert(command.end(), {"--steps", "6", "--batch", "16", "--accumulate", "2"});
    const nlohmann::json one = train_on(1, command);
    const nlohmann::json three = train_on(3, command);
    EXPECT_EQ(three["world_size"], 3);
    EXPECT_EQ(three["losses"].size(), 6);
    EXPECT_THAT(three["losses"].get<std::vector<double>>(),
                testing::Pointwise(testing::DoubleNear(1e-4), one["losses"].get<std::vector<double>>()));
    EXPECT_EQ(three["metrics"]["evaluated"], one["metrics"]["evaluated"]);
    EXPECT_THAT(three["weights_digest"], testing::Each(three["weights_digest"][0]));
  }
}

TEST_F(Programs, SavedWeightsEvaluateAsTheyDidAtTheEndOfTraining) {
  const nlohmann::json trained = train_on(2, {"train-mnist", "--data", images, "--epochs", "2", "--save", dir / "w"});
  const nlohmann::json loaded = train_on(2, {"train-mnist", "--data", images, "--steps", "0", "--init", dir / "w"});
  EXPECT_EQ(trained["samples"], 100);
  EXPECT_EQ(loaded["steps"], 0);
  EXPECT_EQ(loaded["metrics"], trained["metrics"]);
  EXPECT_THAT(refusal({"train-mnist", "--data", images, "--model", "cnn", "--init", dir / "w"}),
              HasSubstr("missing: conv1.weight"));
}

TEST_F(Programs, SavedWeightsPredictTheSameClassesOnAnyRanks) {
  train_on(1, {"train-mnist", "--data", images, "--model", "cnn", "--steps", "1", "--save", dir / "w"});
  const auto classes_on = [&](int ranks) {
    const Outcome outcome =
        launch_training(ranks, {"train-mnist", "--init", "w", "--predict", images, "--output", "out"}, dir);
    EXPECT_THAT(outcome.output, AllOf(HasSubstr("predictions are in out"), Not(HasSubstr("step"))));
    return std::regex_replace(read_file(dir / "out"), std::regex(",[0-9.e-]+,"), ",");
  };
  const std::string alone = classes_on(1);
  EXPECT_THAT(alone, testing::EndsWith(",22\n"));
  EXPECT_EQ(classes_on(3), alone);
}

TEST_F(Programs, Word2vecFindsTheTopicsAndWritesVectors) {
  const Outcome outcome = run({built("bin/train-word2vec"), "--data", text, "--subsampling", "0", "--steps", "150",
                               "--batch", "64", "--width", "8", "--vectors", dir / "vectors"});
  EXPECT_THAT(outcome.output, testing::ContainsRegex("nearest to (cat|dog|cow|hen):( (cat|dog|cow|hen)){3} "));
  EXPECT_THAT(read_file(dir / "vectors"), testing::MatchesRegex("8 8\n([a-z]+( [-0-9.e]+){8}\n){8}"));
}

TEST_F(Programs, ALanguageModelContinuesItsPrompt) {
  const Outcome outcome = run({built("bin/train-lstm"), "--data", text, "--width", "32", "--context", "8", "--steps",
                               "100", "--lr", "0.02", "--prompt", "tin zi", "--sample", "3", "--temperature", "0"});
  EXPECT_THAT(outcome.output, HasSubstr("tin zinc "));
}

TEST_F(Programs, ASampleIsValidTextWhateverBytesAreDrawn) {
  const Outcome outcome = run({built("bin/train-lstm"), "--data", text, "--width", "8", "--context", "4", "--steps",
                               "0", "--prompt", "é", "--sample", "50"});
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("é"), HasSubstr("\uFFFD")));
  EXPECT_NO_THROW(nlohmann::json(outcome.output).dump());
}

TEST_F(Programs, BadFlagsAndFilesAreNamed) {
  EXPECT_THAT(refusal({"train-mnist", "--epoch", "1"}), HasSubstr("--epoch"));
  EXPECT_THAT(refusal({"train-mnist", "--batch", "0"}),
              HasSubstr("--batch must be a whole number of at least 1, not '0'"));
  EXPECT_THAT(refusal({"train-mnist", "--lr", "nan"}), HasSubstr("--lr must be a number"));
  EXPECT_THAT(refusal({"train-mnist", "--data", dir / "none"}), HasSubstr("/none: is not a folder"));
  EXPECT_THAT(refusal({"train-mnist", "--init", text}), HasSubstr("/text: is not a safetensors file"));
  EXPECT_THAT(refusal({"train-mnist", "--save", dir / "none/w"}), HasSubstr("/none/w: cannot be written"));
  EXPECT_THAT(refusal({"train-gpt", "--data", text, "--vocabulary", "100"}),
              HasSubstr("is 122, outside the model's vocabulary of 100"));
  dir.write("t10k-labels-idx1-ubyte", idx_header({23}) + std::string(23, 10));
  EXPECT_THAT(refusal({"train-mnist", "--data", images}), HasSubstr("t10k-labels-idx1-ubyte: holds the label 10"));
}

}  // namespace
}  // namespace paddle_dp::test
