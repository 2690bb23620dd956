// paddle-launch as users run it on one host.

#include <csignal>
#include <list>

#include <fmt/core.h>

#include "collectives/rendezvous/network.h"
#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

class Launcher : public testing::Test {
 protected:
  Process& start(const std::string& flags, const Words& program, const Environment& environment = {}) {
    return processes_.emplace_back(launch_command(flags, program), RunOptions{environment, folder_.path()});
  }
  Outcome launch(const std::string& flags, const Words& program, const Environment& environment = {}) {
    return start(flags, program, environment).wait();
  }
  Process& start_two_ready(const std::string& flags, const Words& program) {
    Process& launcher = start("--nproc_per_node 2 " + flags, program);
    for (const char* line : {"ready 0", "ready 1"}) launcher.wait_for_output(line);
    return launcher;
  }

  // Flags for two launchers that meet on loopback.
  std::string pair() const { return fmt::format("--nnodes 2 --master 127.0.0.1:{} ", port_); }

  const ScratchDir& folder() const { return folder_; }
  int port() const { return port_; }

 private:
  ScratchDir folder_;
  int port_ = rendezvous::port_for(folder_.path().string());
  std::list<Process> processes_;
};

TEST_F(Launcher, SeveralJobsRunAtOnceWithoutFlags) {
  std::vector<Process*> jobs(4);
  for (Process*& job : jobs) job = &start("--nproc_per_node 3", joining_rank());
  for (Process* job : jobs) {
    EXPECT_THAT(job->wait(), Ended(0, HasSubstr("[rank 2] round 1: rank 2 of 3, local 2 of 3, binds 127.0.0.1")));
  }
}

TEST_F(Launcher, LinesStayWholeAndLogsAreAppended) {
  const Words slow = shell("printf a$RANK; sleep 0.1; echo b; echo problem >&2; printf end");
  EXPECT_THAT(launch("--nproc 2", slow), Ended(0, AllOf(HasSubstr("[rank 0] a0b\n"), HasSubstr("[rank 1] a1b\n"),
                                                        HasSubstr("[rank 1] problem\n"), HasSubstr("[rank 1] end\n"))));
  EXPECT_THAT(launch("--nproc 2 --local_ranks_filter 0", {"echo", "more"}), Ended(0, "[rank 0] more\n"));
  EXPECT_THAT(read_file(folder() / "log/workerlog.1"), AllOf(HasSubstr("a1b\n"), testing::EndsWith("more\n")));
  launch("--nproc 2 --log_overwrite", {"seq", "100000"});
  EXPECT_EQ(read_file(folder() / "log/workerlog.1"), run({"seq", "100000"}).output);
}

TEST_F(Launcher, RanksSeeATerminalOnlyIfTheLauncherHasOne) {
  const Words rank = shell("test -t 1 && printf '10%%\\r20%%\\r' || echo piped");
  EXPECT_THAT(launch("", rank), Ended(0, "[rank 0] piped\n"));
  EXPECT_THAT(run({"script", "-qec", launcher::shell_line(launch_command("--log_dir ''", rank)), "/dev/null"}),
              Ended(0, HasSubstr("[rank 0] 10%\r[rank 0] 20%\r")));
}

TEST_F(Launcher, AReaderThatTakesNothingDoesNotKeepSignalsOut) {
  Process stuck(shell("mkfifo full; exec \"$@\" 1<>full") + Words{"sh"} + launch_command("", {"yes"}),
                {.directory = folder().path()});
  ASSERT_TRUE(eventually([&] { return read_file(folder() / "log/workerlog.0").size() > 8000; }));
  kill(stuck.pid(), SIGTERM);
  EXPECT_THAT(stuck.wait(), Ended(143, HasSubstr("stopped by SIGTERM")));
}

TEST_F(Launcher, TheJobRunsWithoutAReader) {
  for (const std::string redirection : {"<&- >&- 2>&-", "| true"}) {
    const Words command = launch_command("--log_overwrite", {"seq", "30000"});
    EXPECT_THAT(run(shell(launcher::shell_line(command) + ' ' + redirection), {.directory = folder().path()}),
                Ended(0, ""));
    EXPECT_THAT(read_file(folder() / "log/workerlog.0"), testing::EndsWith("\n30000\n"));
  }
}

TEST_F(Launcher, ArgumentsArriveUnchanged) {
  EXPECT_THAT(launch("", argument_recorder("arguments")), Ended(0, ""));
  EXPECT_EQ(read_file(folder() / "arguments.0"), recorded_arguments());
}

TEST_F(Launcher, RanksGetCoresOfTheirOwn) {
  if (run(shell("test $(nproc) -ge 2 -a $(lscpu -p=core | grep -v '#' | sort -u | wc -l) -ge 2")).status != 0) {
    GTEST_SKIP() << "needs two cores";
  }
  launch("--nproc 2", {"grep", "Cpus_allowed_list", "/proc/self/status"});
  EXPECT_NE(read_file(folder() / "log/workerlog.0"), read_file(folder() / "log/workerlog.1"));
}

TEST_F(Launcher, NeitherTheEnvironmentNorTheTokenIsShown) {
  const Environment secrets{{"PASSWORD", "hunter2"}, {"PADDLE_DP_JOB_TOKEN", "hunter2"}};
  const Words rank = shell("printf %s $PADDLE_DP_JOB_TOKEN >token; exit 1");
  std::string shown = launch("--dry_run", rank, secrets).output;
  EXPECT_TRUE(std::filesystem::is_empty(folder().path()));
  shown += launch("--log_level DEBUG", rank, secrets).output;
  for (const auto& log : std::filesystem::directory_iterator(folder() / "log")) shown += read_file(log);
  EXPECT_THAT(shown, AllOf(HasSubstr("PADDLE_TRAINER_ID=0"), Not(HasSubstr("hunter2")),
                           Not(HasSubstr(read_file(folder() / "token")))));
}

TEST_F(Launcher, StatusesFollowTheShell) {
  EXPECT_THAT(launch("--nproc 3", shell("[ $RANK = 1 ] && echo why && exit 7; exec sleep 600")),
              Ended(7, AllOf(HasSubstr("exited with status 7. Its last lines in log/workerlog.1:\n    why\n"),
                             HasSubstr("Stopped because of it: ranks 0, 2"))));
  EXPECT_THAT(launch("", shell("kill -SEGV $$")), Ended(139, HasSubstr("was killed by SIGSEGV")));
  EXPECT_THAT(launch("--nproc 2", {"no-such-program"}), Ended(127, HasSubstr("no-such-program: no such program")));
  EXPECT_THAT(launch("", {folder().write("text", "")}), Ended(126, HasSubstr("is not an executable file")));
  EXPECT_THAT(launch("--bogus", {"true"}), Ended(2, HasSubstr("unknown flag --bogus")));
  EXPECT_THAT(launch("--log_dir text/log", {"true"}), Ended(1, HasSubstr("cannot create the log folder")));
}

TEST_F(Launcher, TheCauseIsNamedEvenIfItsVictimEndsFirst) {
  const Words rank = shell(R"(
    [ $RANK = 0 ] && echo 'Connection closed by peer' && touch victim && exit 1
    until [ -e victim ]; do sleep 0.01; done; sleep 0.1; exit 5)");
  EXPECT_THAT(launch("--nproc 2", rank),
              Ended(5, AllOf(HasSubstr("paddle-launch: rank 1 "), HasSubstr("Also failed, not first: rank 0"))));
}

TEST_F(Launcher, NobodyWaitsForARankThatNeverJoins) {
  EXPECT_THAT(launch("--nproc 2", shell("[ $RANK = 1 ] || exec $0") + joining_rank()),
              Ended(1, HasSubstr("rank 1 ended without joining the job")));
}

TEST_F(Launcher, SignalsArePassedOnAndRanksMayFinish) {
  Process& launcher = start_two_ready("", shell(R"(
    trap 'echo noted' USR1; trap 'sleep 0.2; echo saved; exit' TERM
    echo ready $RANK; while :; do sleep 600 & wait; done)"));
  kill(launcher.pid(), SIGUSR1);
  for (const char* line : {"[rank 0] noted", "[rank 1] noted"}) launcher.wait_for_output(line);
  kill(launcher.pid(), SIGTERM);
  EXPECT_THAT(launcher.wait(), Ended(143, AllOf(HasSubstr("[rank 0] saved"), HasSubstr("[rank 1] saved"))));
}

TEST_F(Launcher, DeafRanksAreKilledAfterTheGraceOrASecondSignal) {
  const Words deaf = shell("trap 'echo heard' INT; echo ready $RANK; while :; do sleep 600 & wait; done");
  Process& patient = start_two_ready("--grace_period 0.2", deaf);
  kill(patient.pid(), SIGINT);
  EXPECT_THAT(patient.wait(), Ended(130, HasSubstr("were killed")));

  Process& hurried = start_two_ready("--grace_period 600", deaf);
  kill(hurried.pid(), SIGINT);
  hurried.wait_for_output("heard");
  kill(hurried.pid(), SIGTERM);
  EXPECT_EQ(hurried.wait().status, 130);
}

TEST_F(Launcher, NothingOutlivesTheJob) {
  EXPECT_TRUE(all_processes_end(launch("", shell("setsid sleep 600 & echo pid $!")).output));

  Process& killed = start_two_ready("", sleeping_rank());
  kill(-killed.pid(), SIGKILL);
  EXPECT_TRUE(all_processes_end(killed.wait().output));

  const Outcome without_keeper = launch("", shell("setsid sleep 600 & echo pid $!; kill -KILL $PPID; exec sleep 600"));
  EXPECT_EQ(without_keeper.status, 137);
  EXPECT_TRUE(all_processes_end(without_keeper.output));
}

TEST_F(Launcher, NothingIsAllocatedAfterAFork) {
  const Environment strict{{"LD_PRELOAD", built("tests/lib/libno_new_after_fork.so")},
                           {"ASAN_OPTIONS", "verify_asan_link_order=0"}};
  const Outcome outcome = launch("--nproc 2", shell("setsid sleep 600 & echo pid $!"), strict);
  EXPECT_THAT(outcome, Ended(0, HasSubstr("[rank 1] pid")));
  EXPECT_TRUE(all_processes_end(outcome.output));
}

TEST_F(Launcher, CardsAreFoundThroughTheDrivers) {
  const ScratchDir cuda;
  const ScratchDir kunlun;
  std::filesystem::create_symlink(built("tests/lib/libcard_finders.so"), cuda / "libcuda.so.1");
  std::filesystem::create_symlink(built("tests/lib/libcard_finders.so"), kunlun / "libxpurt.so");
  const Words rank = shell("echo $RANK/$WORLD_SIZE gpu$FLAGS_selected_gpus xpu$FLAGS_selected_xpus");
  const Environment gpus{{"LD_LIBRARY_PATH", cuda.path()}, {"CUDA_VISIBLE_DEVICES", "3,0,2"}};
  EXPECT_THAT(launch("", rank, gpus), Ended(0, HasSubstr("2/3 gpu2 xpu\n")));
  EXPECT_THAT(launch("--gpus GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", rank, gpus),
              Ended(0, "[rank 0] 0/1 gpu1 xpu\n"));
  EXPECT_THAT(launch("", rank, {{"LD_LIBRARY_PATH", cuda.path()}, {"CUDA_VISIBLE_DEVICES", "0,7,1"}}),
              Ended(2, AllOf(HasSubstr("card 7 is unknown to the driver"), Not(HasSubstr("[rank")))));
  EXPECT_THAT(launch("--xpus 1,3", rank, {{"LD_LIBRARY_PATH", kunlun.path()}}), Ended(0, HasSubstr("1/2 gpu xpu3\n")));
}

TEST_F(Launcher, LaunchersWithoutRanksOrderThemselves) {
  Process& first = start(pair() + "--nproc 1", joining_rank());
  EXPECT_THAT(launch(pair() + "--nproc 2", joining_rank()), Ended(0, HasSubstr("met 0,1,2")));
  EXPECT_THAT(first.wait(), Ended(0, HasSubstr("met 0,1,2")));
}

TEST_F(Launcher, AllLaunchersRestartTogetherUntilTheLimit) {
  const Words rank =
      shell("$0 && echo attempt $TORCHELASTIC_RESTART_COUNT && [ $RANK = 0 ] || exit 9") + joining_rank();
  Process& second = start(pair() + "--rank 1 --max_restart 2", rank);
  const auto failed_thrice =
      Ended(9, AllOf(HasSubstr("restart 2 of 2"), HasSubstr("attempt 2"), Not(HasSubstr("attempt 3"))));
  EXPECT_THAT(launch(pair() + "--rank 0 --max_restart 2", rank), failed_thrice);
  EXPECT_THAT(second.wait(), failed_thrice);
  EXPECT_THAT(launch("--max_restart 5", shell("[ $TORCHELASTIC_RESTART_COUNT = 1 ]")),
              Ended(0, AllOf(HasSubstr("restart 1 of 5"), Not(HasSubstr("restart 2")))));
}

TEST_F(Launcher, StrangersAreRefusedAndTheJobGoesOn) {
  const Environment secret{{"PADDLE_DP_JOB_TOKEN", "sesame"}};
  Process& master = start(pair() + "--rank 0", {"true"}, secret);
  EXPECT_THAT(launch(pair() + "--rank 1", {"true"}), Ended(1, HasSubstr("the secret differs")));
  EXPECT_THAT(launch(pair() + "--rank 1 --job_id other", {"true"}, secret), Ended(1, HasSubstr("not 'other'")));
  folder().write("secret", "sesame\r\n");
  EXPECT_THAT(launch(pair() + "--rank 1 --secret_file secret", {"true"}), Ended(0, ""));
  EXPECT_THAT(master.wait(), Ended(0, HasSubstr("whose secret differs")));
}

TEST_F(Launcher, LaunchersThatDisagreeBothSaySo) {
  const std::string flags = fmt::format("--start_port {} ", port() + 1);
  Process& first = start(flags + "--ips 127.0.0.1,127.0.0.2 --host 127.0.0.1", {"echo", "trained"});
  const auto both_sides =
      Ended(1, AllOf(HasSubstr("expects the hosts 127.0.0.1,127.0.0.2"),
                     HasSubstr("expects the hosts 127.0.0.2,127.0.0.1"), Not(HasSubstr("trained"))));
  EXPECT_THAT(launch(flags + "--ips 127.0.0.2,127.0.0.1 --host 127.0.0.2", {"echo", "trained"}), both_sides);
  EXPECT_THAT(first.wait(), both_sides);
}

TEST_F(Launcher, AMissingMasterIsNamedWithItsCommand) {
  EXPECT_THAT(launch(pair() + "--rank 1 --join_timeout 0.2", {"echo", "a b"}),
              Ended(1, AllOf(HasSubstr("did not come within 0.2 s. Run there:"), HasSubstr("--rank 0 echo 'a b'\n"))));
}

TEST_F(Launcher, RanksStartedByHandFindEachOther) {
  const auto rank = [&](const char* number) {
    return RunOptions{
        {{"RANK", number}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", std::to_string(port())}}};
  };
  Process second(joining_rank(), rank("1"));
  EXPECT_THAT(run(joining_rank(), rank("0")), Ended(0, HasSubstr("round 1: rank 0 of 2")));
  EXPECT_THAT(second.wait(), Ended(0, HasSubstr("round 1: rank 1 of 2")));
}

}  // namespace
}  // namespace paddle_dp::test
