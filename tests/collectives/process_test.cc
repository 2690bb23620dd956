// Ranks as processes of one host.
#include <csignal>
#include <deque>
#include <filesystem>
#include <thread>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "collectives/rendezvous/server.h"
#include "tests/collectives/rank_program.h"

namespace paddle_dp::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// With no launcher, which would stop the survivors before they could notice anything.
class Processes : public testing::Test {
 protected:
  static constexpr int size = 3;

  Process& start_rank(const std::vector<std::string>& command, Environment environment = {}) {
    environment.insert({{"PADDLE_TRAINER_ID", std::to_string(ranks.size())},
                        {"PADDLE_TRAINERS_NUM", std::to_string(size)},
                        {"PADDLE_DP_RENDEZVOUS", server.address()},
                        {"PADDLE_DP_JOB_TOKEN", "token"}});
    return ranks.emplace_back(command, RunOptions{environment});
  }
  void start_all(const std::string& part, const Environment& environment = {}) {
    while (ranks.size() < size) start_rank(rank_program(part), environment);
  }

  rendezvous::Server server{size, "token"};
  std::deque<Process> ranks;
};

TEST_F(Processes, JoinTwiceAndLogEachCollective) {
  start_all("twice", {{"GLOG_v", "1"}});
  for (Process& rank : ranks) EXPECT_EQ(rank.wait().status, 0);
  EXPECT_THAT(
      ranks[1].output(),
      ContainsRegex("(rank 1: all_reduce #2 of 600000 float32 \\(sum\\).*rank 1 of 3 through shm: sum 6.*){2}"));
}

TEST_F(Processes, ExitingAfterTheLastCallIsNoFault) {
  start_all("exit", mpi_leaks_allowed);
  for (Process& rank : ranks) EXPECT_EQ(rank.wait().status, 0) << rank.output();
}

class KilledRank : public Processes, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(LeaderOrNot, KilledRank, testing::Values(0, 2));

TEST_P(KilledRank, IsNamedThoughItsChildLives) {
  start_all("loop", {{"PADDLE_DP_TIMEOUT", "4"}});
  for (const Process& rank : ranks) rank.wait_for_output("looping");
  kill(ranks[GetParam()].pid(), SIGKILL);
  for (const int survivor : {1, 2 - GetParam()}) {
    const Outcome outcome = ranks[survivor].wait();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.output, HasSubstr("rank " + std::to_string(GetParam()) + " has died"));
  }
}

TEST_P(KilledRank, IsNamedWhileItsPeersReadItsMemory) {
  start_all("gather");
  for (const Process& rank : ranks) rank.wait_for_output("looping");
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  kill(ranks[GetParam()].pid(), SIGKILL);
  for (const int survivor : {1, 2 - GetParam()})
    ranks[survivor].wait_for_output("rank " + std::to_string(GetParam()) + " has died");
}

TEST_F(Processes, ARankThatWakesUpLateDoesNotTakeWhatItsPeersHaveOverwritten) {
  start_all("gather", {{"PADDLE_DP_TIMEOUT", "1"}});
  for (const Process& rank : ranks) rank.wait_for_output("looping");
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  kill(ranks[1].pid(), SIGSTOP);
  for (const int other : {0, 2}) ranks[other].wait_for_output("rank 1 is stuck");
  kill(ranks[1].pid(), SIGCONT);
  ranks[1].wait_for_output("rank 1 is stuck");
}

TEST_F(Processes, AStoppedRankIsNamedAtTheDeadline) {
  start_all("loop", {{"PADDLE_DP_TIMEOUT", "1"}});
  for (const Process& rank : ranks) rank.wait_for_output("looping");
  kill(ranks[1].pid(), SIGSTOP);
  EXPECT_THAT(ranks[2].wait().output, HasSubstr("rank 1 is stuck"));
  kill(ranks[1].pid(), SIGCONT);
  EXPECT_THAT(ranks[1].wait().output, HasSubstr("rank 1 is stuck"));
}

TEST_F(Processes, AnotherUserGetsNoSharedMemory) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can start a process as another user";
  start_rank(rank_program("twice"));
  start_rank(rank_program("twice"));
  // The capability lets that user reach the build folder, wherever it is.
  Process& stranger = start_rank({"setpriv", "--reuid=65534", "--inh-caps=+dac_read_search",
                                  "--ambient-caps=+dac_read_search", rank_program("")[0], "twice"},
                                 mpi_leaks_allowed);
  EXPECT_THAT(stranger.wait().output, HasSubstr("belongs to another user"));
  ranks[0].wait_for_output("of user 65534");
}

TEST_F(Processes, AnEngineThatCannotWorkIsRefused) {
  EXPECT_THAT(run(rank_program("twice"), {{{"PADDLE_DP_BACKEND", "tcp"}}}).output, HasSubstr("must be gloo or mpi"));
  EXPECT_THAT(start_rank(rank_program("twice"), {{"PADDLE_DP_BACKEND", "mpi"}}).wait().output,
              HasSubstr("needs mpirun"));
}

TEST(Mpi, PassesTheSuiteOfSharedMemory) {
  const Outcome outcome = run(under_mpirun(5, {built("tests/bin/collectives_test"), "--gtest_brief=1",
                                               "--gtest_color=no", "--gtest_filter=Dense.*:Sparse.*"}),
                              {mpi_leaks_allowed, "", Seconds(500)});
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, ContainsRegex("PASSED +\\] [1-9][0-9] tests"));
}

TEST(Mpi, AHostProgramGivesItsOwnCommunicator) {
  const Outcome outcome = run(under_mpirun(3, rank_program("own-mpi")), {mpi_leaks_allowed});
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output,
              testing::AllOf(HasSubstr("rank 0 of 2 through shm: was 2"), HasSubstr("rank 1 of 2 through shm: sum 3"),
                             HasSubstr("rank 0 of 1 through none: was 1")));
}

TEST(Bench, ComparesWithThePeersAndWritesJson) {
  const ScratchDir folder;
  for (const char* collective : {"allreduce", "broadcast", "allgather", "reduce_scatter"}) {
    const Outcome outcome = run(under_mpirun(2, {built("bin/paddle-dp-bench"), collective, "--compare", "--sizes",
                                                 "16KiB", "--rounds", "1", "--json", folder / "out.json"}),
                                {mpi_leaks_allowed});
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    const nlohmann::json row = nlohmann::json::parse(read_file(folder / "out.json")).at(0);
    EXPECT_EQ(row["bytes"], 16384);
    for (const char* name : {"ours", "ours_private", "mpi", "gloo"}) EXPECT_GT(row["us"].value(name, 0.0), 0) << name;
  }
  EXPECT_THAT(run({built("bin/paddle-dp-bench"), "allreduce", "--compare"}).output, HasSubstr("needs mpirun"));
  EXPECT_THAT(run({built("bin/paddle-dp-bench"), "sparse", "--cases", "zipf-4096"}).output,
              ContainsRegex("zipf-4096 +[0-9]+ us"));
}

}  // namespace
}  // namespace paddle_dp::test
