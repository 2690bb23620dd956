#include "tests/text/text_job.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

class BertJob : public TextJob {
 protected:
  BertJob() : TextJob("train-bert") {
    tiny_encoder("ernie").save(folder / "model/");
    std::string table = "review,verdict\n", text;
    for (int i = 0; i < 32; ++i) {
      for (int word = 0; word < i % 5; ++word) table += "very ";
      table += i % 2 == 0 ? "good film,Fine\n" : "bad film,\"awful, really\"\n";
      text += "a very good film , unlikely .\n";
    }
    folder.write("table", table);
    folder.write("text", text);
  }
};

TEST_F(BertJob, ClassificationGivesOneAnswerOnAnyRanks) { expect_one_answer("--data table --label verdict"); }

TEST_F(BertJob, MaskedWordsGiveOneAnswerOnAnyRanks) { expect_one_answer("--task mlm --data text --max-tokens 12"); }

TEST_F(BertJob, ASavedClassifierKnowsItsClassesAndPredicts) {
  folder.write("new", "a good film\n\nvery bad film\n");
  EXPECT_THAT(launch(1, "--init model --predict new --output out").output, HasSubstr("has no classifier"));
  const nlohmann::json trained = train(
      2, "--init model --data table --label verdict --max-tokens 7 --epochs 20 --lr 0.01 --dropout 0 --save tuned/");
  EXPECT_EQ(trained["metrics"]["accuracy"], 1);
  EXPECT_EQ(trained["metrics_on"], "training");
  EXPECT_EQ(trained["texts_cut"], 6);
  EXPECT_THAT(read_file(folder / "tuned/tokenizer_config.json"), HasSubstr(R"("model_max_length": 7)"));
  EXPECT_THAT(read_file(folder / "tuned/tokenizer.json"), HasSubstr(R"("max_length":7,)"));
  EXPECT_EQ(train(3, "--init tuned --test table --label verdict --predict new --output out")["metrics"]["accuracy"], 1);
  EXPECT_THAT(read_file(folder / "out"), testing::MatchesRegex("Fine,0.[0-9]+,1\n\"awful, really\",0.[0-9]+,3\n"));
  folder.write("other", "text,label\ngood,fine\nbad,dull\n");
  EXPECT_THAT(launch(1, "--init tuned --test other").output, HasSubstr("line 3: the label 'dull' is none of"));
  EXPECT_THAT(launch(1, "--init tuned --data other").output, HasSubstr("new weights: classifier.bias"));
}

TEST_F(BertJob, ACheckpointsClassifierIsNotContinuedWithOtherClasses) {
  train(1, "--init model --data table --label verdict --checkpoint-dir ck");
  folder.write("other", "text,label\ngood,yes\nbad,no\n");
  EXPECT_THAT(launch(1, "--continue-from ck --data other --checkpoint-dir new").output, HasSubstr("'yes' is none of"));
}

TEST_F(BertJob, AMaskedModelFillsInWhatItHasLearnt) {
  folder.write("masks", "a very [MASK] film , unlikely .\n");
  train(1,
        "--init model --task mlm --data text --max-tokens 11 --steps 60 --lr 0.01 --dropout 0 --predict masks --output "
        "out");
  EXPECT_THAT(read_file(folder / "out"), testing::MatchesRegex("good,0.[0-9]+,1\n"));
}

}  // namespace
}  // namespace paddle_dp::test
