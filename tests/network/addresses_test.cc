// IPv6, and names that resolve late.

#include <csignal>

#include "collectives/rendezvous/network.h"
#include "tests/network/helpers.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using rendezvous::Endpoint;

TEST(Endpoints, AreReadAndWrittenInBothFamilies) {
  for (const char* text : {"head:1", "10.0.0.1:65535", "[fd00::1]:29500", "[::1]:7"}) {
    EXPECT_EQ(Endpoint::parse(text).text(), text);
  }
  EXPECT_EQ(Endpoint::parse("fd00::1", 9).text(), "[fd00::1]:9");
  EXPECT_EQ(Endpoint::parse("[fd00::1]", 9).text(), "[fd00::1]:9");
  for (const char* text : {"", "head", ":7", "fd00::1:7", "[fd00::1]", "[fd00::1:7", "a:b:7", "[]:7"}) {
    EXPECT_THAT(error_of([&] { Endpoint::parse(text); }), HasSubstr("as in [fd00::1]:29500")) << text;
  }
  EXPECT_TRUE(rendezvous::is_loopback("::1"));
  EXPECT_FALSE(rendezvous::is_loopback("127.example"));
}

// The two hosts as fd77::1 and fd77::2, with no IPv4 between them.
class Ipv6Hosts : public TwoHosts {
 protected:
  void SetUp() override {
    TwoHosts::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    for (const int host : {1, 2}) {
      folder().write(fmt::format("h{}.hosts", host),
                     fmt::format("127.0.0.1 localhost\n127.0.1.1 h{0}\nfd77::{1} h{1}\n", host, 3 - host));
      const auto renumber = fmt::format("ip -4 addr flush dev eth0 && ip addr add fd77::{}/64 dev eth0 nodad", host);
      ASSERT_THAT(run_on(host, shell(renumber)), Ended(0, ""));
    }
  }
};

TEST_F(Ipv6Hosts, LaunchersMeetByNameOrAddress) {
  for (const std::string flags : {"--master h1:7000 --nnodes 2", "--master [fd77::1]:7001 --nnodes 2",
                                  "--ips fd77::1,fd77::2", "--ips [fd77::1],[fd77::2] --interface eth0"}) {
    SCOPED_TRACE(flags);
    const Words launch = launch_command(flags + " --nproc 2", rank_program("twice"));
    Process& first = start_on(1, launch);
    EXPECT_THAT(run_on(2, launch), summed_as(3, 4, "shm+gloo"));
    EXPECT_THAT(first.wait(), summed_as(0, 4, "shm+gloo"));
  }
}

TEST_F(Ipv6Hosts, RanksMeetAtAnAddressWithoutBrackets) {
  const auto rank = [](const char* number) {
    return Environment{{"RANK", number}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "fd77::1"}, {"MASTER_PORT", "7000"}};
  };
  Process& first = start_on(1, rank_program("twice"), rank("0"));
  EXPECT_THAT(run_on(2, rank_program("twice"), rank("1")), summed_as(1, 2));
  EXPECT_THAT(first.wait(), summed_as(0, 2));
}

TEST_F(Ipv6Hosts, MpirunAndAHostFileServeThem) {
  folder().write("hosts", "h1\nh2\n");
  const Words mpirun = launcher::split_words("mpirun --allow-run-as-root --bind-to none -x ASAN_OPTIONS --host h1,h2");
  for (const Words& starter : {mpirun, launch_command("--hostfile hosts --mpirun_args '-x ASAN_OPTIONS'", {})}) {
    EXPECT_THAT(run_on(1, starter + rank_program("twice"), mpi_leaks_allowed), summed_as(1, 2, "mpi"));
  }
}

// The name "head" stands for h1, but only once it is published. No name server can be reached from the hosts.
class LateName : public TwoHosts {
 protected:
  void publish() {
    for (const int host : {1, 2}) run_on(host, shell("echo 10.77.0.1 head >>/etc/hosts"));
  }
};

TEST_F(LateName, LaunchersAndRanksWaitForIt) {
  const Words launch = launch_command("--master head:7000 --nnodes 2", rank_program("twice"));
  const std::array<Process*, 4> processes{&start_on(1, launch), &start_on(2, launch),
                                          &start_on(1, rank_program("twice"), hand_made_rank(0, "head:7001")),
                                          &start_on(2, rank_program("twice"), hand_made_rank(1, "head:7001"))};
  for (const Process* process : processes) process->wait_for_output("'head' is unknown");
  publish();
  for (int i = 0; i < 4; ++i) EXPECT_THAT(processes[i]->wait(), summed_as(i % 2, 2));
}

TEST_F(LateName, TheWaitEndsAtTheJoinTimeoutOrWithASignal) {
  const std::string flags = "--master head:7000 --nnodes 2 ";
  EXPECT_THAT(run_on(2, launch_command(flags + "--join_timeout 0.3", {"true"})),
              Ended(1, HasSubstr("after 0.3 s, the master's name 'head' is unknown on h2")));
  EXPECT_THAT(run_on(2, joining_rank(), hand_made_rank(1, "head:7001", {{"PADDLE_DP_JOIN_TIMEOUT", "0.3"}})),
              Ended(1, HasSubstr("head:7001: the name 'head' is unknown")));
  Process& waiting = start_on(2, launch_command(flags, {"true"}));
  waiting.wait_for_output("trying for up to");
  kill(waiting.pid(), SIGTERM);
  EXPECT_THAT(waiting.wait(), Ended(143, HasSubstr("stopped by SIGTERM")));
}

}  // namespace
}  // namespace paddle_dp::test
