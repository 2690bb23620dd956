#include "runtime/base/spelling.h"

#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

TEST(Spelling, TheNearestNameIsOfferedIfItIsNear) {
  const std::vector<std::string> names{"lr", "epochs", "batch", "checkpoint-dir", "checkpoint-keep"};
  const std::vector<std::pair<std::string, std::string>> slips{{"--epoch", "epochs"},
                                                               {"--bacth", "batch"},
                                                               {"--batch-size", "batch"},
                                                               {"--LR", "lr"},
                                                               {"--checkpoint_dir", "checkpoint-dir"},
                                                               {"--checkpoint-kep", "checkpoint-keep"}};
  for (const auto& [typed, meant] : slips)
    EXPECT_EQ(did_you_mean(typed, names, "--"), " (did you mean --" + meant + "?)");
  for (const std::string& typed : {std::string("--"), std::string("--xy"), std::string(1 << 20, 'x')})
    EXPECT_EQ(did_you_mean(typed, names), "");
}

TEST(Spelling, EveryProgramHasAnExampleAndPointsOutAMistypedFlag) {
  for (const auto& [program, status] : {std::pair{"paddle-launch", 2}, {"paddle-dp-check", 2}, {"train-mnist", 1}}) {
    const std::string path = built(std::string("bin/") + program);
    EXPECT_THAT(run({path, "--help"}), Ended(0, HasSubstr("\nExample: paddle-launch ")));
    EXPECT_THAT(run({path, "--devcie", "cpu"}),
                Ended(status, HasSubstr("unknown flag --devcie (did you mean --device")));
  }
}

TEST(Spelling, AMistypedSettingIsPointedOut) {
  const ScratchDir folder;
  const RunOptions options{{{"PADDLE_DP_TIMOUT", "5"}, {"PADDLE_DP_COLOUR", "red"}}, folder.path()};
  const auto warns = Ended(0, AllOf(HasSubstr("PADDLE_DP_TIMOUT is not a setting, and has no effect (did you mean "
                                              "PADDLE_DP_TIMEOUT?)\n"),
                                    HasSubstr("PADDLE_DP_COLOUR is not a setting, and has no effect\n")));
  EXPECT_THAT(run(observed_rank("trace 10"), options), warns);
  EXPECT_THAT(run(launch_command("--dry_run", {"true"}), options), warns);
  EXPECT_THAT(run(launch_command("--nproc 2", observed_rank("fit 0")), {.directory = folder.path()}), Ended(0, ""));
}

}  // namespace
}  // namespace paddle_dp::test
