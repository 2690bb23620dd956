#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

TEST_F(ObservedTraining, PlacesThatCannotBeWrittenFailBeforeTraining) {
  folder.write("file", "");
  EXPECT_THAT(launch(2, "--tensorboard file"), Ended(1, HasSubstr("file: cannot be made a folder")));
  EXPECT_THAT(launch(2, "--trace file/t"), Ended(1, AllOf(HasSubstr("file/t: cannot be"), Not(HasSubstr("loss")))));
}

TEST_F(ObservedTraining, AFlagThatWouldDoNothingIsRefused) {
  EXPECT_THAT(launch(1, "--tensorboard-every 2"), Ended(1, HasSubstr("needs --tensorboard")));
}

TEST_F(ObservedTraining, TheTraceHasEveryPartOfEachStep) {
  EXPECT_THAT(launch(2, "--epochs 2 --trace trace.json"), Ended(0, HasSubstr("milliseconds a step, over 10 steps")));
  const std::string trace = read_file(folder / "trace.json");
  for (const std::string part : {"step", "loading", "forward", "backward", "communication", "update"})
    EXPECT_GE(occurrences(trace, R"("cat":")" + part + R"(","ph":"X","pid":1,)"), 10) << part;
}

TEST_F(ObservedTraining, TheReportHasEachRanksCounters) {
  const nlohmann::json counters = train(2, "--steps 4 --amp fp16 --loss-scale 1e30")["counters"];
  ASSERT_EQ(counters.size(), 2);
  EXPECT_EQ(counters[1]["skipped_steps"], 4);
  constexpr int64_t half_precision_weights = 535'818 * 2;
  EXPECT_GE(counters[1]["bytes_sent"], 4 * half_precision_weights);
  EXPECT_EQ(counters[0]["collective_calls"], counters[1]["collective_calls"]);
  EXPECT_GE(counters[1]["cpu/peak_bytes"], counters[1]["cpu/live_bytes"]);
  EXPECT_GT(counters[1]["cpu/live_bytes"], 0);
}

TEST(Report, AUsersCounterIsInItWithItsNameAsText) {
  const ScratchDir folder;
  ASSERT_EQ(run(launch_command("--nproc 2", observed_rank("report")), {.directory = folder.path()}).status, 0);
  const nlohmann::json counters = nlohmann::json::parse(read_file(folder / "log/workerlog.0"))["counters"];
  EXPECT_FALSE(counters.at(0).contains(awkward_name_as_text));
  EXPECT_EQ(counters.at(1).at(awkward_name_as_text), 2.5);
}

TEST(Manual, ItsLoopRuns) {
  const ScratchDir folder;
  EXPECT_THAT(run(launch_command("--nproc 2", {built("tests/bin/observed_loop")}), {.directory = folder.path()}),
              Ended(0, AllOf(HasSubstr("epoch 2/2, step 8: loss"), HasSubstr("communication  waiting"),
                             HasSubstr(R"("samples_seen":)"))));
  EXPECT_EQ(occurrences(read_file(folder / "trace.json"), "one part"), 2 * 8);
}

}  // namespace
}  // namespace paddle_dp::test
