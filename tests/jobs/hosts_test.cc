// Launchers on two hosts, and what goes wrong between them.

#include <csignal>

#include <fmt/core.h>

#include "tests/jobs/two_hosts.h"

namespace paddle_dp::test {
namespace {

TEST_F(TwoHosts, EnginesGetTheAddressThatRoutesToTheMaster) {
  const Words rank = shell("echo $PADDLE_TRAINER_ENDPOINTS $MASTER_ADDR $GLOO_SOCKET_IFNAME; exec $0") + joining_rank();
  const std::string flags = "--master h2:7000 --nnodes 2 --start_port 8000 --sort_ip true ";
  Process& first = start_on(1, launch_command(flags + "--nproc 1", rank));
  EXPECT_THAT(run_on(2, launch_command(flags + "--nproc 2", rank)),
              Ended(0, AllOf(HasSubstr("10.77.0.1:8000,10.77.0.2:8000,10.77.0.2:8001 10.77.0.1 eth0\n"),
                             HasSubstr("rank 2 of 3, local 1 of 2, binds 10.77.0.2,"))));
  EXPECT_THAT(first.wait(), Ended(0, HasSubstr("rank 0 of 3, local 0 of 1, binds 10.77.0.1,")));
}

TEST_F(TwoHosts, OneOptionChoosesTheInterface) {
  ASSERT_THAT(run_on(1, shell("ip link add ib0 type veth peer ib0 netns $(cat h2.pid)")), Ended(0, ""));
  for (const int host : {1, 2}) {
    run_on(host, shell(fmt::format("ip addr add 10.78.0.{}/24 dev ib0 && ip link set ib0 up", host)));
  }
  const Words rank = shell("echo $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME; exec $0") + joining_rank();
  launch_on(1, "--interface ib0", rank);
  EXPECT_THAT(launch_on(2, "--interface ib0", rank).wait(),
              Ended(0, AllOf(HasSubstr("ib0 =ib0\n"), HasSubstr("binds 10.78.0.2,"))));
  EXPECT_THAT(launch_on(2, "--interface ib9", rank).wait(), Ended(2, HasSubstr("lo, eth0, ib0")));
}

TEST_F(TwoHosts, RanksStartedByHandMeetAtRankZero) {
  const auto rank = [](const char* number) {
    return Environment{{"PADDLE_TRAINER_ID", number}, {"PADDLE_TRAINERS_NUM", "2"}, {"PADDLE_MASTER", "h1:7000"}};
  };
  Process& second = start_on(2, joining_rank(), rank("1"));
  EXPECT_THAT(run_on(1, joining_rank(), rank("0")),
              Ended(0, HasSubstr("round 1: rank 0 of 2, local 0 of 1, binds 10.77.0.1,")));
  EXPECT_THAT(second.wait(), Ended(0, HasSubstr("round 1: rank 1 of 2, local 0 of 1, binds 10.77.0.2,")));
}

TEST_F(TwoHosts, AJobOnOneHostListensOnLoopbackOnly) {
  const Words listeners = shell("ss -Hltn | awk '{print $4}'");
  const auto only_loopback = testing::MatchesRegex("(\\[rank .\\] (\\[::ffff:)?127\\.0\\.0\\.1\\]?:[0-9]+\n)+");
  EXPECT_THAT(run_on(1, launch_command("--nproc 2", listeners)), Ended(0, only_loopback));
}

TEST_F(TwoHosts, TheCommandPrintedForAMissingHostWorks) {
  const Outcome alone = launch_on(1, "--join_timeout 0.3", {"echo", "it's $5"}).wait();
  ASSERT_THAT(alone, Ended(1, HasSubstr("host h2 did not come. Run there:\n    paddle-launch ")));
  Words advice = launcher::split_words(alone.output.substr(alone.output.rfind("paddle-launch ")));
  advice.front() = built("bin/paddle-launch");
  advice.insert(advice.end() - 2, {"--join_timeout", "60"});
  launch_on(1, "", {"true"});
  EXPECT_THAT(run_on(2, advice), Ended(0, "[rank 1] it's $5\n"));
}

TEST_F(TwoHosts, AFailureEndsTheJobEverywhereWithItsStatus) {
  const Words rank = shell("[ $RANK = 1 ] && echo why && exit 7; exec sleep 600");
  Process& first = launch_on(1, "", rank);
  const auto with_cause = Ended(7, testing::ContainsRegex("rank 1 \\(pid [0-9]+ on h2\\) exited with status 7.*why"));
  EXPECT_THAT(launch_on(2, "", rank).wait(), with_cause);
  EXPECT_THAT(first.wait(), with_cause);
}

TEST_F(TwoHosts, ADeadLauncherIsNamedAndLeavesNothing) {
  for (const int victim : {1, 2}) {
    Process& dead = launch_on(victim, "", sleeping_rank());
    Process& survivor = launch_on(3 - victim, "", sleeping_rank());
    for (const Process* launcher : {&dead, &survivor}) launcher->wait_for_output("ready");
    kill(dead.pid(), SIGKILL);
    EXPECT_THAT(survivor.wait(), Ended(1, HasSubstr(fmt::format("lost host h{}", victim))));
    EXPECT_TRUE(all_processes_end(dead.wait().output + survivor.output()));
  }
}

class Hostfile : public TwoHosts {
 protected:
  Process& submit(const std::string& flags, const Words& program) {
    folder().write("hosts", "# two hosts\r\nh1 slots=1\r\n\r\nh2:2\r\n");
    return start_on(1, launch_command("--hostfile hosts " + flags, program));
  }
  Process& submit_sleepers(const std::string& flags, const Words& program = sleeping_rank()) {
    Process& launcher = submit(flags, program);
    for (const char* line : {"ready 0", "ready 1", "ready 2"}) launcher.wait_for_output(line);
    return launcher;
  }
};

TEST_F(Hostfile, ArgumentsOptionsAndSetUpLinesArrive) {
  const Words rank = shell("echo $FROM_MPIRUN, $FROM_SETUP; $0 && exec \"$@\"") + joining_rank();
  EXPECT_THAT(
      submit("--mpirun_args \"-x FROM_MPIRUN='a b'\" --setup 'export FROM_SETUP=$(hostname)'",
             rank + argument_recorder("arguments"))
          .wait(),
      Ended(0, AllOf(HasSubstr("[rank 2] a b, h2\n"), HasSubstr("rank 2 of 3, local 1 of 2, binds 10.77.0.2,"))));
  EXPECT_EQ(read_file(folder() / "arguments.2"), recorded_arguments());
  EXPECT_THAT(read_file(folder() / "log/workerlog.2"), HasSubstr("a b, h2\n"));
}

TEST_F(Hostfile, AFailedJobIsRestartedAndKeepsItsStatus) {
  EXPECT_THAT(
      submit("--max_restart 1", shell("[ $RANK = 2 ] && exit 4$TORCHELASTIC_RESTART_COUNT; exec sleep 600")).wait(),
      Ended(41, AllOf(HasSubstr("on h2) exited with status 40"), HasSubstr("restart 1 of 1"))));
}

TEST_F(Hostfile, RanksGetTheirGrace) {
  Process& launcher =
      submit_sleepers("", shell("trap 'sleep 1.5; echo saved; exit' TERM; echo ready $RANK; sleep 600 & wait"));
  kill(launcher.pid(), SIGTERM);
  EXPECT_THAT(launcher.wait(), Ended(143, HasSubstr("[rank 2] saved")));
}

TEST_F(Hostfile, NothingOutlivesTheLauncher) {
  Process& launcher = submit_sleepers("");
  kill(launcher.pid(), SIGKILL);
  EXPECT_TRUE(all_processes_end(launcher.wait().output));
}

TEST_F(Hostfile, ACutLinkEndsTheJob) {
  Process& launcher = submit_sleepers("--host_timeout 2");
  cut_link();
  EXPECT_THAT(launcher.wait(), Ended(1, HasSubstr("lost host h2")));
  EXPECT_TRUE(all_processes_end(launcher.output()));
}

TEST_F(Hostfile, AHostThatCannotBeReachedIsNamed) {
  EXPECT_THAT(submit("--mpirun_args '--mca plm_rsh_agent false'", {"true"}).wait(),
              Ended(1, AllOf(HasSubstr("mpirun ended"), HasSubstr("host h2"))));
}

}  // namespace
}  // namespace paddle_dp::test
