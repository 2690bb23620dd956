// The train programs under the launcher, Slurm and real signals.
#include <csignal>

#include <fmt/core.h>

#include "tests/jobs/slurm.h"
#include "tests/models/sample_files.h"

namespace paddle_dp::test {
namespace {

Words word2vec_in(const ScratchDir& folder, const std::string& flags) {
  return Words{built("bin/train-word2vec"), "--data", folder / "text"} +
         launcher::split_words("--device cpu --subsampling 0 --batch 64 --width 16 " + flags);
}

void write_text(const ScratchDir& folder) { folder.write("text", two_letter_words(3000)); }

int64_t number_after(const std::string& marker, const std::string& output) {
  return std::stoll(output.substr(output.rfind(marker) + marker.size()));
}

class LaunchedRun : public testing::Test {
 protected:
  LaunchedRun() { write_text(dir); }

  Outcome launch(const Words& program, const std::string& flags = "") const {
    return run(launch_command("--nproc 2 " + flags, program), {.directory = dir.path()});
  }

  // Compares the file "resumed" with what `program` saves.
  void expect_bits_of(const Words& program) const {
    ASSERT_THAT(launch(program + Words{"--save", "unbroken"}), Ended(0, testing::_));
    EXPECT_TRUE(read_file(dir / "resumed") == read_file(dir / "unbroken"));
  }

  ScratchDir dir;
};

TEST_F(LaunchedRun, SigtermSavesAndStopsAndTheNextRunGoesOn) {
  const std::string saving = "--amp fp16 --checkpoint-dir saved --checkpoint-every 0 --save resumed --steps ";
  Process job(launch_command("--nproc 2", word2vec_in(dir, saving + "100000000")), {.directory = dir.path()});
  job.wait_for_output("step 1:");
  kill(job.pid(), SIGTERM);
  const Outcome stopped = job.wait();
  ASSERT_THAT(stopped, Ended(143, HasSubstr("stopped after saving step ")));
  EXPECT_FALSE(std::filesystem::exists(dir / "resumed"));
  const int64_t step = number_after("saving step ", stopped.output);
  const std::string length = std::to_string(step + 20);
  EXPECT_THAT(launch(word2vec_in(dir, saving + length)), Ended(0, HasSubstr(fmt::format(" at step {}\n", step))));
  expect_bits_of(word2vec_in(dir, "--amp fp16 --steps " + length));
}

TEST_F(LaunchedRun, ARestartResumes) {
  // In the first attempt, rank 1 kills itself once there is a checkpoint.
  const Words dying = shell(R"(if [ $RANK$TORCHELASTIC_RESTART_COUNT = 10 ]; then
      (until [ -d saved/step-000000010 ]; do sleep 0.01; done; kill -9 $$) & fi
    [ $TORCHELASTIC_RESTART_COUNT = 0 ] || set -- "$@" --steps 0; exec "$0" "$@")");
  const Words program =
      word2vec_in(dir, "--checkpoint-dir saved --checkpoint-every 10 --checkpoint-keep 9999 --steps 100000000");
  EXPECT_THAT(launch(dying + program, "--max_restart 1 --snapshot_every 0"),
              Ended(0, AllOf(HasSubstr("restart 1 of 1"), HasSubstr("resuming from saved/step-"))));
}

TEST_F(LaunchedRun, AClickStreamResumesMidEpochAndOnlyWithItsOwnBatches) {
  const Words clicks{built("bin/train-ctr"), "--device", "cpu", "--table-rows", "1000", "--steps"};
  const Words saving{"--checkpoint-dir", "saved", "--save", "resumed"};
  ASSERT_THAT(launch(clicks + Words{"7"} + saving), Ended(0, testing::_));
  EXPECT_THAT(launch(clicks + Words{"12", "--batch", "9"} + saving),
              Ended(1, HasSubstr("--batch was 256, and is now 9")));
  EXPECT_THAT(launch(clicks + Words{"12"} + saving), Ended(0, HasSubstr(" at step 7\n")));
  expect_bits_of(clicks + Words{"12"});
}

TEST_F(LaunchedRun, WeightsAreSavedAndLoadedWithAKey) {
  dir.write("key", std::string(64, 'a') + '\n');
  ASSERT_THAT(launch(word2vec_in(dir, "--steps 3 --key-file key --save secret")), Ended(0, testing::_));
  EXPECT_THAT(launch(word2vec_in(dir, "--steps 0 --init secret")), Ended(1, HasSubstr("secret: is encrypted")));
  EXPECT_THAT(launch(word2vec_in(dir, "--steps 0 --init secret --key-file key")), Ended(0, testing::_));
}

TEST_F(TwoHosts, ThatShareNoCheckpointFolderResumeFromEithers) {
  write_text(folder());
  const auto train = [&](int steps) {
    const auto program = [&](int host) {
      return word2vec_in(folder(), fmt::format("--steps {} --checkpoint-dir on{}", steps, host));
    };
    Process& second = launch_on(2, "--nproc 2", program(2));
    Outcome outcome = launch_on(1, "--nproc 1", program(1)).wait();
    EXPECT_THAT(second.wait(), Ended(0, testing::_));
    return outcome;
  };
  train(5);
  std::filesystem::remove_all(folder() / "on1");
  EXPECT_THAT(train(9), Ended(0, HasSubstr("resuming from on2/step-000000005 at step 5")));
  EXPECT_TRUE(std::filesystem::exists(folder() / "on1/step-000000009/manifest.pb"));
}

class Requeuing : public Slurm, public testing::WithParamInterface<int> {};

TEST_P(Requeuing, AJobSavesAndIsQueuedAgainOnTheWarningOfItsTimeLimit) {
  write_text(folder());
  const std::string flags =
      fmt::format("--submit slurm --nnodes {} --requeue_before 60 --sbatch_args '-o job.out -t 30'", GetParam());
  ASSERT_THAT(run_in_cluster(launch_command(flags, word2vec_in(folder(), "--steps 100000000 --checkpoint-dir saved"))),
              Ended(0, testing::_));
  const auto prints = [&](const std::string& text) {
    return eventually([&] { return read_file(folder() / "job.out").find(text) != std::string::npos; }, Seconds(90));
  };
  ASSERT_TRUE(prints("step 1:")) << read_file(folder() / "job.out");
  run_in_cluster({"scancel", "--batch", "--signal=USR1", "1"});
  ASSERT_TRUE(prints("stopped after saving step ")) << read_file(folder() / "job.out");
  EXPECT_TRUE(eventually([&] { return run_in_cluster({"squeue", "-ho", "%t"}).output == "PD\n"; }));
  EXPECT_THAT(run_in_cluster({"scontrol", "show", "job", "1"}).output, HasSubstr("Restarts=1"));
  const int64_t step = number_after("saving step ", read_file(folder() / "job.out"));
  EXPECT_TRUE(std::filesystem::exists(folder() / fmt::format("saved/step-{:09}", step)));
}

INSTANTIATE_TEST_SUITE_P(OnNodes, Requeuing, testing::Values(1, 2));

}  // namespace
}  // namespace paddle_dp::test
