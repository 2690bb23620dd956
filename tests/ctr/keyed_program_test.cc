// train-ctr with its keyed table, from the log to serving.
#include <numeric>

#include <paddle_dp/click_model.h>

#include "tests/ctr/train_ctr.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

int64_t rows_in(const nlohmann::json& report) {
  const auto rows = report["table_rows"].get<std::vector<int64_t>>();
  return std::reduce(rows.begin(), rows.end());
}

TEST_F(TrainCtr, EveryNetworkLearnsAlikeOnAnyRanksAndIsServed) {
  std::istringstream text(read_file(folder / "day4.csv"));
  const std::vector<std::string> lines{std::istream_iterator<std::string>(text), {}};
  for (const std::string model : {"wide-deep --cvm", "deepfm", "dlrm", "dcn-v2", "dlrm --table-rows 999"}) {
    SCOPED_TRACE(model);
    const std::string flags =
        "--data day1.csv day2.csv --test day4.csv --epochs 1 --batch 128 --hidden 8 --lr 0.02 "
        "--save w --predict day4.csv --output p --model " +
        model;
    const nlohmann::json alone = train(1, flags);
    EXPECT_EQ(alone["samples"], 2003);
    EXPECT_GT(alone["metrics"]["auc"], 0.6);
    EXPECT_THAT(train(3, flags), has_losses_of(alone));
    EXPECT_THAT(ClickModel(folder / "w").score(std::span(lines).subspan(1)),
                testing::Pointwise(testing::DoubleNear(1e-6), numbers_in("p")));
  }
}

TEST_F(TrainCtr, AnIdGetsItsRowAtItsNthAppearance) {
  folder.write("log.csv", "click,genres\n1,a|b\n0,b | c\n0,\n1,b|c|d\n");
  for (const auto& [count, rows] : {std::pair(1, 4), {2, 2}, {3, 1}})
    EXPECT_EQ(
        rows_in(train(2, fmt::format("--data log.csv --multi genres --epochs 1 --batch 2 --min-count {}", count))),
        rows);
}

TEST_F(TrainCtr, SamplesAreHeldOutUnlessBothALengthAndATestAreGiven) {
  const std::string data = "--data day1.csv day2.csv --hidden 4 ";
  const nlohmann::json scored = train(2, data + "--epochs 1 --group region");
  EXPECT_EQ(scored["metrics_on"], "held-out");
  EXPECT_EQ(scored["metrics"]["evaluated"], 200);
  EXPECT_EQ(scored["samples"], 1803);
  EXPECT_GT(scored["metrics"]["groups"], 5);
  const double rate = scored["metrics"]["actual_ctr"];
  EXPECT_NEAR(scored["metrics"]["baseline_loss"], -rate * std::log(rate) - (1 - rate) * std::log(1 - rate), 1e-12);
  EXPECT_EQ(train(1, data + "--epochs 1 --no-holdout --save all")["metrics_on"], "training");
  EXPECT_EQ(train(1, data + "--epochs 1 --init all")["metrics_on"], "training");
  EXPECT_EQ(train(1, data + "--test day3.csv")["weights_digest"], train(1, data + "--test day4.csv")["weights_digest"]);
}

TEST_F(TrainCtr, ALogThatIsLearntByHeartEndsWithTheModelOfItsFirstEpoch) {
  Generator rng(1);
  std::string text = "click,a,b,c\n";
  for (int i = 0; i < 2000; ++i) text += fmt::format("{},a{},b{},c{}\n", rng.below(2), i, i, i);
  folder.write("noise.csv", text);
  const std::string flags = "--data noise.csv --batch 64 --hidden 16 --reproducible --shards 2 ";
  const nlohmann::json chosen = train(2, flags + "--checkpoint-dir ck --checkpoint-every 10 --checkpoint-keep 99");
  EXPECT_GT(chosen["steps"], 29);
  EXPECT_LT(chosen["steps"], 3 * 29);
  const Outcome again = launch(1, flags);
  const std::string best_step = again.output.substr(again.output.find("model of step ") + 14, 2);
  EXPECT_EQ(train(1, flags + "--steps " + best_step)["weights_digest"][0], chosen["weights_digest"][0]);
  EXPECT_EQ(train(1, flags + "--checkpoint-dir ck")["losses"].size(), 0);

  std::filesystem::create_directory(folder / "midway");
  std::filesystem::rename(folder / "ck/step-000000030", folder / "midway/step-000000030");
  EXPECT_EQ(train(1, flags + "--checkpoint-dir midway")["weights_digest"][0], chosen["weights_digest"][0]);
}

TEST_F(TrainCtr, DeltasOfLaterDaysGiveTheLastBaseAlsoInAServer) {
  const std::string day = "--epochs 1 --no-holdout --hidden 4 --cvm --shrink-score 1.5 --table-memory 0.08 --data ";
  train(2, day + "day1.csv --checkpoint-dir c1 --save b1");
  train(3, day + "day2.csv --continue-from c1 --save-delta d2 --save b2");
  const nlohmann::json last = train(1, day + "day3.csv --init b2 --save-delta d3 --save b3");
  EXPECT_GT(last["table"]["evicted_by_limit"], 0);
  EXPECT_GT(last["table"]["evicted_by_shrink"], 0);
  train(2, "--init b1 --delta d2 d3 --steps 0 --save merged");
  EXPECT_TRUE(read_file(folder / "merged") == read_file(folder / "b3"));
  train(2, "--init c1 --steps 0 --save from_checkpoint");
  EXPECT_TRUE(read_file(folder / "from_checkpoint") == read_file(folder / "b1"));
  EXPECT_THAT(launch(1, "--init d2 --test day4.csv").output, HasSubstr("d2: is a delta; give its base"));

  EXPECT_THAT(launch(1, day + "day1.csv --checkpoint-dir c1 --save-delta d").output, HasSubstr("began with no rows"));
  train(1, day + "day3.csv --init b1 --checkpoint-dir c3");
  EXPECT_THAT(launch(1, day + "day3.csv --init b1 --delta d2 --checkpoint-dir c3").output,
              HasSubstr("--delta was not given"));

  const ClickModel served(folder / "b1");
  const std::string row = "50,0.5,1,1,1,1,1,1";
  const double before = served.score(row);
  EXPECT_THAT(error_of([&] { served.apply_delta(folder / "d3"); }), HasSubstr("does not follow the model"));
  EXPECT_EQ(served.score(row), before);
  for (const char* delta : {"d2", "d3"}) served.apply_delta(folder / delta);
  EXPECT_EQ(served.score(row), ClickModel(folder / "b3").score(row));
  EXPECT_NE(served.score(row), before);
  EXPECT_EQ(served.score("1;1;1;1;1;1;0,5;50", "Device;hour;region;site;item;user;quality;price"), served.score(row));
  EXPECT_THAT(error_of([&] { served.score("dear,0.5,1,1,1,1,1,1"); }), HasSubstr("column 1 ('price'): 'dear'"));
  EXPECT_THAT(error_of([&] { served.score(""); }), HasSubstr("row 1 is empty"));
  EXPECT_THAT(error_of([&] { served.score("7," + row); }), HasSubstr("'7' is no label"));
  EXPECT_THAT(error_of([&] { served.score("\"" + row); }), HasSubstr("line 1, column 1: a quote is never closed"));
  EXPECT_GT(served.score(",,,,,,,"), 0);
  for (const auto& [flags, message] : {std::pair("--save-delta b1", "which is not a delta"),
                                       {"--save d2", "which is a delta"},
                                       {"--predict day4.csv --output b1", "which is a file of weights"}})
    EXPECT_THAT(launch(1, day + "day3.csv --init b2 " + flags).output, HasSubstr(message));
}

TEST_F(TrainCtr, AServedCellMayHoldAnotherDelimiter) {
  folder.write("log.csv", "click,user,tags\n1,u1,a;b;c\n0,u2,a\n");
  train(1, "--data log.csv --save w --predict log.csv --output p");
  EXPECT_NEAR(ClickModel(folder / "w").score("u1,a;b;c"), numbers_in("p").at(0), 1e-6);
}

TEST_F(TrainCtr, StandardInputIsAnsweredLineByLineWithItsIds) {
  folder.write("log.csv", "click,ad\n1,a\n0,b\n1,a\n");
  folder.write("new.csv", "request,ad\nr1,a\n\"r,2\",b\n");
  train(2, "--data log.csv --save w --predict new.csv --id-column request --output p");
  const std::string expected = read_file(folder / "p");
  EXPECT_THAT(expected, testing::MatchesRegex("r1,0.[0-9]+\n\"r,2\",0.[0-9]+\n"));
  // Each answer must come before the next question does.
  const Outcome outcome = in_shell(R"(coproc ctr --init w --predict - --id-column request
      for line in $'request,ad\nr1,a' '"r,2",b'; do echo "$line" >&"${COPROC[1]}"; head -n 1 <&"${COPROC[0]}"; done)");
  EXPECT_EQ(outcome.output, expected);
  EXPECT_THAT(in_shell("printf 'a\\nb,c,d\\n' | ctr --init w --predict -").output,
              testing::MatchesRegex("0.[0-9]+\ntrain-ctr: standard input: line 2: has 3 column.*"));
}

TEST_F(TrainCtr, ATableThatOutgrowsTheMemoryEndsWithACheckpointThatGoesOnUnderALimit) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer cannot run under a limit on memory";
#endif
  std::string text = "click,a\n";
  for (int i = 0; i < 30'000; ++i) text += fmt::format("{},a{}\n", i % 2, i);
  folder.write("wide.csv", text);
  const std::string job = "on 2 --data wide.csv --test wide.csv --epochs 1 --width 4096 --hidden 1 --checkpoint-dir ck";
  const Outcome full = in_shell("ulimit -d 400000; " + job);
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.output,
              testing::AllOf(HasSubstr("nearly filled the memory"), HasSubstr("That step is saved in ck")));
  const nlohmann::json limited = report_of("ulimit -d 400000; " + job + " --table-memory 20 --checkpoint-every 0");
  EXPECT_EQ(limited["steps"], 118);
  EXPECT_LT(limited["losses"].size(), 118);
  EXPECT_LE(limited["table"]["bytes"], 20 << 20);
}

}  // namespace
}  // namespace paddle_dp::test
