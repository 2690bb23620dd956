// Logs that come through pipes, or that are split among the hosts.
#include "tests/ctr/train_ctr.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST_F(TrainCtr, APipeTrainsAsItsFileDoesOnAnyRanks) {
  const std::string flags = " --no-shuffle --epochs 1 --batch 100 --accumulate 2 --hidden 4";
  const nlohmann::json of_file =
      report_of("on 1 --data day1.csv --test day2.csv --predict day3.csv --output a" + flags);
  const nlohmann::json piped =
      report_of("gzip <day1.csv | on 3 --data - --test <(cat day2.csv) --predict <(cat day3.csv) --output b" + flags);
  EXPECT_THAT(piped, has_losses_of(of_file));
  EXPECT_EQ(piped["metrics"]["evaluated"], 1002);
  EXPECT_THAT(numbers_in("b"), testing::Pointwise(testing::DoubleNear(1e-4), numbers_in("a")));
  EXPECT_THAT(in_shell("cat day1.csv | ctr --data - --epochs 2").output, HasSubstr("a pipe is read only once"));
  EXPECT_EQ(report_of("cat day1.csv day2.csv | on 1 --hidden 2 --data -")["samples"], 2003);
  EXPECT_THAT(in_shell("TORCHELASTIC_RESTART_COUNT=1 ctr --data - <day1.csv").output,
              HasSubstr("has been read in part"));
  EXPECT_THAT(in_shell("ctr --data - --report day1.csv <day1.csv").output, HasSubstr("--report would replace"));
}

TEST_F(TrainCtr, ACommandsFilesAreSharedOutAndItsFailureEndsTheJob) {
  const std::string flags = " --data day1.csv day2.csv day3.csv --hidden 4 --pipe-command ";
  const Outcome outcome = in_shell("on 2" + flags + "'tr , \\; | sed \"s/\\./,/g\"' --decimal comma");
  EXPECT_THAT(outcome.output, HasSubstr("follows how the log is split"));
  const auto report = nlohmann::json::parse(read_file(folder / "report.json"));
  EXPECT_EQ(report["samples"], 3006);
  EXPECT_EQ(report["metrics_on"], "progressive");
  EXPECT_EQ(report["metrics"]["evaluated"], 3006);
  EXPECT_THAT(in_shell("on 2" + flags + "'(cat; exit 3) | cat'").output,
              HasSubstr(".csv through --pipe-command: the command has ended with status 3"));
}

TEST_F(TrainCtr, ACommandsFilesThatDifferOnlyNearTheirEndsAreNotTakenForOne) {
  const Outcome outcome = in_shell(R"(mkdir 0 1; (cat day1.csv; for _ in {1..9}; do tail -n +2 day2.csv; done) >0/log
      sed '$y/01/10/' 0/log >1/log
      "$launcher" --nproc 2 bash -c 'cd $RANK; exec "$0" --device cpu --data log --pipe-command cat' "$0")");
  EXPECT_THAT(outcome.output, HasSubstr("are not the same files"));
}

TEST_F(TrainCtr, APipeResumesWithTheSameSamplesOrNotAtAll) {
  const std::string flags = " --data - --batch 100 --hidden 4 --shuffle-buffer 300 --reproducible --shrink";
  const nlohmann::json unbroken = report_of("cat day1.csv | on 1" + flags);
  EXPECT_GT(unbroken["table"]["evicted_by_shrink"], 0);
  const std::string job = flags + " --checkpoint-dir ck --checkpoint-every 2";
  EXPECT_THAT(in_shell("sed '850s/^[01]/maybe/' day1.csv | on 2" + job).output,
              HasSubstr("standard input: line 850, column 1"));
  EXPECT_THAT(in_shell("cat day2.csv | on 2" + job).output, HasSubstr("has not been trained on the samples"));
  const nlohmann::json resumed = report_of("cat day1.csv | on 3" + job);
  EXPECT_EQ(resumed["losses"].size(), 7);
  EXPECT_EQ(resumed["weights_digest"][0], unbroken["weights_digest"][0]);
  EXPECT_THAT(in_shell("(cat day1.csv; tail -n 5 day2.csv) | on 1" + job).output, HasSubstr("--continue-from"));
}

TEST_F(TrainCtr, AnIdlePipeDoesNotHoldUpAStop) {
  const Outcome outcome =
      in_shell(R"(mkfifo log; (cat day1.csv; for _ in {1..50}; do tail -n +2 day2.csv; done; exec sleep 100) >log &
      writer=$!
      "$0" --device cpu --threads 1 --data log --batch 20000 --hidden 2 --shuffle-buffer 10 --checkpoint-dir ck &
      until [[ -f ck/lock && $(</proc/$writer/comm) == sleep ]]; do sleep 0.1; done
      kill $!; wait $!; status=$?; kill $writer; exit $status)");
  EXPECT_EQ(outcome.status, 143);
  EXPECT_THAT(outcome.output, HasSubstr("stopped after saving step"));
  EXPECT_THAT(in_shell(": | ctr --init ck --test -").output, HasSubstr("--test: holds no samples"));
}

TEST_F(TrainCtr, HostsTrainOnFilesOfTheirOwnButNotOnCopies) {
  // Each rank runs in the folder that its letter of $1 names.
  folder.write("apart", "cd \"${1:$PADDLE_TRAINER_ID:1}\" && exec \"${@:2}\"");
  const auto on_hosts = [&](const std::string& hosts, const std::string& flags) {
    return in_shell(fmt::format(
        R"("$launcher" --nproc {} bash apart {} "$0" --device cpu --threads 1 --data logs --test logs --hidden 4 --batch 100 --report $PWD/report.json {})",
        hosts.size(), hosts, flags));
  };
  const auto report = [&] { return nlohmann::json::parse(read_file(folder / "report.json")); };
  in_shell("mkdir -p {a,b,c}/logs; cp day1.csv day2.csv a/logs; cp day3.csv b/logs; head -n 500 day1.csv >c/logs/part");
  EXPECT_THAT(on_hosts("aab", "--epochs 2").output, HasSubstr("2 different sets of --data files"));
  const nlohmann::json unbroken = report();
  EXPECT_EQ(unbroken["samples"], 2 * 3006);
  EXPECT_EQ(unbroken["metrics"]["evaluated"], 3006);

  const std::string resumed = "--checkpoint-dir " + folder / "ck";
  on_hosts("ab", resumed + " --steps 40");
  on_hosts("bba", resumed + " --epochs 2");
  EXPECT_EQ(report()["table_rows"].size(), 3);
  EXPECT_NEAR(report()["metrics"]["loss"], unbroken["metrics"]["loss"], 1e-4);
  EXPECT_THAT(on_hosts("aa", resumed + " --epochs 3").output, HasSubstr("the fingerprint of the training data was"));
  EXPECT_THAT(on_hosts("ac", "").output, HasSubstr("starts with the same lines"));
}

}  // namespace
}  // namespace paddle_dp::test
