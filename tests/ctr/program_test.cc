#include "tests/ctr/train_ctr.h"
#include "tests/models/sample_files.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST_F(TrainCtr, AResumeRefusesWhateverWouldChangeTheMeaningOfItsWeights) {
  const auto log_of = [](int shift) {
    std::string text = "label,price,item\n";
    for (int i = 0; i < 60; ++i) text += fmt::format("{},{},item{}\n", i % 3 == 0 ? "yes" : "no", i + shift, i % 6);
    return text;
  };
  folder.write("a.csv", log_of(0));
  folder.write("b.csv", log_of(1));
  const std::string flags = "--label label --numeric price --table-rows 64 --batch 10 --checkpoint-dir ck --data ";
  EXPECT_EQ(train(1, flags + "a.csv --steps 2")["metrics_on"], "training");
  for (const std::string change : {"--positive no", "--model deepfm", "--log-numeric"}) {
    EXPECT_THAT(launch(1, fmt::format("{}a.csv --steps 4 {}", flags, change)).output,
                HasSubstr("ck: was trained with another " + change.substr(0, change.find(' '))));
  }
  EXPECT_THAT(launch(1, flags + "b.csv --steps 2").output, HasSubstr("the fingerprint of the training data was"));
  EXPECT_EQ(train(2, flags + "a.csv --steps 4")["losses"].size(), 2);
}

TEST_F(TrainCtr, ContinuingKeepsTheNormalisationWithoutInit) {
  train(1, "--data day1.csv --numeric price,quality --table-rows 4096 --steps 5 --checkpoint-dir ck --save w");
  const std::string flags = "--data day2.csv --test day4.csv --steps 2 --continue-from ck";
  EXPECT_EQ(train(1, flags)["losses"], train(1, flags + " --init w")["losses"]);
  EXPECT_EQ(train(1, "--init ck --test day4.csv")["metrics"], train(1, "--init w --test day4.csv")["metrics"]);
}

TEST_F(TrainCtr, PredictionsDoNotReplaceTheirInput) {
  const std::string before = read_file(folder / "day3.csv");
  EXPECT_THAT(launch(2, days + "--predict day3.csv --output ./day3.csv").output,
              HasSubstr("--output would replace day3.csv"));
  EXPECT_EQ(read_file(folder / "day3.csv"), before);
}

TEST_F(TrainCtr, LearnsAlikeOnAnyNumberOfRanks) {
  const std::string flags = days + "--model deepfm --epochs 2 --batch 200 --accumulate 2 --shuffle-buffer 700";
  const nlohmann::json alone = train(1, flags);
  EXPECT_EQ(alone["samples"], 2 * 3006);
  EXPECT_EQ(alone["metrics"]["evaluated"], 1004);
  EXPECT_GT(alone["metrics"]["auc"], 0.65);
  const nlohmann::json shared = train(2, flags);
  EXPECT_THAT(shared["losses"].get<std::vector<double>>(),
              testing::Pointwise(testing::DoubleNear(1e-4), alone["losses"].get<std::vector<double>>()));
  EXPECT_EQ(shared["metrics"]["colliding_ids"], alone["metrics"]["colliding_ids"]);
}

TEST_F(TrainCtr, AReproducibleRunEndsWithTheSameBitsOnAnyRanks) {
  const std::string flags = days + "--reproducible --steps 8 --shuffle-buffer 700";
  EXPECT_EQ(train(3, flags)["weights_digest"][0], train(1, flags)["weights_digest"][0]);
}

TEST_F(TrainCtr, SavedWeightsAloneGiveTheSamePredictionsFromAGzippedFile) {
  const nlohmann::json trained =
      train(1, days + "--steps 5 --amp fp16 --width 4 --log-numeric --save w --predict day4.csv --output a");
  folder.write("day4.gz", gzipped(read_file(folder / "day4.csv")));
  const nlohmann::json loaded = train(3, "--init w --test day4.gz --predict day4.gz --output b");
  EXPECT_EQ(loaded["steps"], 0);
  EXPECT_NEAR(loaded["metrics"]["auc"], trained["metrics"]["auc"], 1e-5);
  EXPECT_EQ(numbers_in("a").size(), 1004);
  EXPECT_THAT(numbers_in("b"), testing::Pointwise(testing::DoubleNear(1e-5), numbers_in("a")));
  EXPECT_THAT(launch(1, "--init w --test day4.csv --width 5").output, HasSubstr("w: was trained with another"));
  EXPECT_THAT(launch(1, "--init w --test day4.csv --numeric hour").output,
              HasSubstr("another use of the column 'hour'"));
}

TEST_F(TrainCtr, ScoresMaskedAndMatchingSamples) {
  folder.write("ads.csv", "click,ad,seen,place\n1,a,1,222_1\n0,b,0,222_1\n1,a,1,222_2\n1,c,1,223_2\n0,b,1,9_9\n");
  const nlohmann::json metrics =
      train(2,
            "--data ads.csv --table-rows 64 --batch 3 --mask seen --cmatch-rank-column place "
            "--cmatch-rank 222 --ignore-rank --multi-task 222_1,223_2")["metrics"];
  EXPECT_EQ(metrics["masked_size"], 4);
  EXPECT_EQ(metrics["cmatch_rank_size"], 2);
  EXPECT_TRUE(metrics["cmatch_rank_auc"].is_null());
  EXPECT_EQ(metrics["multi_task_size"], 3);
  EXPECT_EQ(metrics["multi_task_auc"], 1);
}

TEST_F(TrainCtr, ADateLearnsAsItsHoursDo) {
  std::string text = "click,hour\n";
  for (int i = 0; i < 480; ++i) text += fmt::format("{:d},20141021{:02}\n", i % 24 >= 12, i % 24);
  folder.write("hours.csv", text);
  for (const std::string logarithms : {"", " --log-numeric"})
    EXPECT_EQ(train(1, "--data hours.csv --numeric hour --table-rows 8 --batch 32" + logarithms)["metrics"]["auc"], 1);
}

TEST_F(TrainCtr, ALogSortedByItsLabelPredictsTheTrueClickRate) {
  std::string text = "click,item\n";
  for (int i = 0; i < 8000; ++i) text += fmt::format("{},{}\n", i < 6000 ? "no_click" : "click", i % 5);
  folder.write("sorted.csv", text);
  const nlohmann::json metrics = train(2, "--data sorted.csv --table-rows 64 --shuffle-buffer 500")["metrics"];
  EXPECT_EQ(metrics["actual_ctr"], 0.25);
  EXPECT_NEAR(metrics["predicted_ctr"], 0.25, 0.06);
}

TEST_F(TrainCtr, TextInAnotherEncodingGivesTheSameModelOnceItIsNamed) {
  folder.write("utf8.csv", "click,city\n1,Málaga\n0,Köln\n");
  folder.write("latin.csv", "click,city\n1,M\xE1laga\n0,K\xF6ln\n");
  EXPECT_THAT(launch(1, "--data latin.csv").output, HasSubstr("latin.csv: line 2: is not UTF-8"));
  EXPECT_EQ(train(1, "--data latin.csv --encoding LATIN1 --table-rows 64")["weights_digest"],
            train(1, "--data utf8.csv --table-rows 64")["weights_digest"]);
}

TEST_F(TrainCtr, ABadLineThatOneRankReadsEndsAllRanksWithItsMessage) {
  folder.write("day3.csv", read_file(folder / "day3.csv") + "1,cheap,0,1,1,1,1,1,1\n");
  const Outcome outcome = launch(3, days);
  EXPECT_NE(outcome.status, 0);
  const std::string message = "day3.csv: line 1005, column 2 ('price'): 'cheap'";
  EXPECT_THAT(outcome.output, HasSubstr(message));
  EXPECT_THAT(read_file(folder / "log/workerlog.0"), HasSubstr(message));
}

}  // namespace
}  // namespace paddle_dp::test
