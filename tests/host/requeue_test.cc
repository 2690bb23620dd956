// When the batch script of --requeue_before queues its job again. The script runs under bash, with a stand-in for
// scontrol, since a real Slurm holds a requeued job back for minutes.

#include <csignal>

#include <fmt/core.h>

#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

class RequeuedJob : public testing::Test {
 protected:
  RequeuedJob() {
    std::filesystem::permissions(folder_.write("scontrol", "#!/bin/sh\necho scontrol \"$@\"\n"),
                                 std::filesystem::perms::owner_all);
  }

  // One run of the job, whose rank runs `training` and then waits for the `signals` to the script.
  Outcome run_once(const std::string& training, const std::string& flags = "",
                   const std::vector<int>& signals = {SIGUSR1}) {
    const Words rank = shell("trap 'echo stopping; sleep 0.2; echo saved; exit 143' TERM; " + training +
                             "; echo ready; while :; do sleep 0.1; done");
    const std::string all_flags = "--dry_run --submit slurm --requeue_before 60 --setup true --log_dir 'a $b' " + flags;
    const Outcome script = run(launch_command(all_flags, rank), {.directory = folder_.path()});
    Process job({"bash", folder_.write("script", script.output)},
                {{{"PATH", folder_.path().string() + ":" + std::getenv("PATH")},
                  {"SLURM_JOB_ID", "7"},
                  {"SLURM_RESTART_COUNT", std::to_string(restarts++)}},
                 folder_.path()});
    for (const int signal : signals) {
      job.wait_for_output(signal == signals.front() ? "ready" : "stopping");
      kill(job.pid(), signal);
    }
    return job.wait();
  }

  static std::string from_step(int step) { return fmt::format("'{}' steps {}", built("tests/bin/host_probe"), step); }

  static auto is_requeued() { return Ended(143, AllOf(HasSubstr("saved"), HasSubstr("scontrol requeue 7"))); }
  static auto ends_with(const std::string& text) {
    return Ended(143, AllOf(HasSubstr(text), Not(HasSubstr("scontrol"))));
  }

  int restarts = 0;

 private:
  ScratchDir folder_;
};

TEST_F(RequeuedJob, GoesOnForAsLongAsItResumesFurtherOn) {
  EXPECT_THAT(run_once(from_step(1)), is_requeued());
  restarts = 500;
  EXPECT_THAT(run_once(from_step(90)), is_requeued());
  EXPECT_THAT(run_once(from_step(100)), is_requeued());
  EXPECT_THAT(run_once(from_step(100)), ends_with("began at step 100 and the one before it at step 100"));
}

TEST_F(RequeuedJob, EndsIfItHasNoCheckpoints) {
  EXPECT_THAT(run_once(from_step(1)), is_requeued());
  EXPECT_THAT(run_once(from_step(1)), ends_with("the job does not resume"));
}

TEST_F(RequeuedJob, IsCountedIfItsProgramTellsNoSteps) {
  restarts = 9;
  EXPECT_THAT(run_once("true"), is_requeued());
  EXPECT_THAT(run_once("true"), ends_with("restarted 10 times; --max_requeue allows more"));
}

TEST_F(RequeuedJob, IsOnlyCountedIfTheUserSaysSo) {
  for (int run = 0; run < 2; ++run) EXPECT_THAT(run_once(from_step(1), "--max_requeue 2"), is_requeued());
  EXPECT_THAT(run_once(from_step(5), "--max_requeue 2"), ends_with("restarted 2 times"));
}

TEST_F(RequeuedJob, SavesButIsLeftToSlurmWhenSlurmEndsIt) {
  EXPECT_THAT(run_once("true", "", {SIGTERM}), ends_with("saved"));
  EXPECT_THAT(run_once("trap 'echo stopping; sleep 3; echo saved; exit 143' TERM", "", {SIGUSR1, SIGTERM}),
              ends_with("saved"));
}

TEST_F(RequeuedJob, IsNotQueuedAgainAfterAFailure) {
  EXPECT_THAT(run_once("exit 3", "", {}), Ended(3, Not(HasSubstr("scontrol"))));
}

}  // namespace
}  // namespace paddle_dp::test
