// Ranks as processes on two hosts, started by hand or by mpirun. No launcher of ours helps to notice a fault.
#include <csignal>

#include "tests/collectives/rank_program.h"
#include "tests/jobs/two_hosts.h"

namespace paddle_dp::test {
namespace {

using testing::ContainsRegex;

// Ranks 0 and 1 on h1, and ranks 2 and 3 on h2.
class GlooHosts : public TwoHosts {
 protected:
  std::vector<Process*> start_ranks(const std::string& part, const char* timeout = "20") {
    std::vector<Process*> ranks;
    for (int rank = 0; rank < 4; ++rank) {
      Environment environment = mpi_leaks_allowed;
      environment.insert({{"RANK", std::to_string(rank)},
                          {"WORLD_SIZE", "4"},
                          {"PADDLE_MASTER", "h1:" + std::to_string(port_)},
                          {"PADDLE_DP_TIMEOUT", timeout}});
      ranks.push_back(&start_on(1 + rank / 2, rank_program(part), environment));
    }
    ++port_;
    for (const Process* rank : ranks) rank->wait_for_output("through shm+gloo");
    return ranks;
  }

 private:
  int port_ = 7000;
};

TEST_F(GlooHosts, JoinTwiceOrExitAfterTheLastCall) {
  for (const char* part : {"twice", "exit"}) {
    for (Process* rank : start_ranks(part)) EXPECT_THAT(rank->wait(), Ended(0, HasSubstr("sum 10")));
  }
}

TEST_F(GlooHosts, AKilledRankIsNamedWithItsHost) {
  for (const int victim : {0, 2, 3}) {
    const std::vector<Process*> ranks = start_ranks("loop", "4");
    kill(ranks[victim]->pid(), SIGKILL);
    const std::string cause = "rank " + std::to_string(victim) + " on host h[12] (has died|is lost)";
    for (int rank = 0; rank < 4; ++rank) {
      if (rank == victim) continue;
      EXPECT_THAT(ranks[rank]->wait(), Ended(1, ContainsRegex(cause)));
    }
  }
}

TEST_F(GlooHosts, AStoppedLeaderIsStuckAndNotDead) {
  const std::vector<Process*> ranks = start_ranks("loop", "3");
  kill(ranks[2]->pid(), SIGSTOP);
  for (const int rank : {0, 1, 3}) EXPECT_THAT(ranks[rank]->wait(), Ended(1, HasSubstr("rank 2 on host h2 is stuck")));
}

TEST_F(GlooHosts, AStoppedRankThatCarriesAStripeIsNamed) {
  const std::vector<Process*> ranks = start_ranks("loop", "2");
  kill(ranks[3]->pid(), SIGSTOP);
  for (const int rank : {0, 1, 2}) EXPECT_THAT(ranks[rank]->wait(), Ended(1, HasSubstr("rank 3 on host h2 is stuck")));
}

TEST_F(GlooHosts, ACutLinkIsNamedOnBothSides) {
  const std::vector<Process*> ranks = start_ranks("loop", "6");
  cut_link();
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_THAT(ranks[rank]->wait(), Ended(1, HasSubstr(rank < 2 ? "h2 does not answer" : "h1 does not answer")));
  }
}

class MpiHosts : public TwoHosts {
 protected:
  Process& start_job(const std::string& options, const std::string& part) {
    const std::string mpirun = "mpirun --allow-run-as-root --bind-to none -x ASAN_OPTIONS " + options;
    return start_on(1, launcher::split_words(mpirun) + rank_program(part), mpi_leaks_allowed);
  }
};

TEST_F(MpiHosts, EitherEngineServesUnequalHostsTwice) {
  for (const std::string engine : {"mpi", "gloo"}) {
    EXPECT_THAT(start_job("--host h1:1,h2:2 -x PADDLE_DP_BACKEND=" + engine, "twice").wait(),
                Ended(0, ContainsRegex("(rank 2 of 3 through shm\\+" + engine + ": sum 6.*){2}")));
  }
}

TEST_F(MpiHosts, AHostProgramsCommunicatorSpansHosts) {
  EXPECT_THAT(start_job("--host h1:2,h2:2", "own-mpi").wait(),
              Ended(0, AllOf(HasSubstr("rank 0 of 2 through mpi: was 3"), HasSubstr("through mpi: sum 3"))));
}

TEST_F(MpiHosts, ACutLinkEndsTheWait) {
  const Process& job = start_job("--host h1:1,h2:1 -x PADDLE_DP_TIMEOUT=6", "loop");
  for (const char* rank : {"rank 0 of 2", "rank 1 of 2"}) job.wait_for_output(rank);
  cut_link();
  job.wait_for_output("rank 1 on host h2 does not answer");
}

TEST_F(MpiHosts, AnEnvironmentThatAnnouncesMoreRanksIsRefused) {
  const Words inflated = shell("OMPI_COMM_WORLD_SIZE=3 exec \"$@\"") + Words{"sh"} + rank_program("twice");
  EXPECT_THAT(run_on(1, under_mpirun(2, inflated), mpi_leaks_allowed),
              Ended(1, ContainsRegex("rank . of 3, but MPI makes it rank . of 2")));
}

// CTest runs this one apart: it takes 4.3 GB.
class HugeCounts : public MpiHosts {};

TEST_F(HugeCounts, PassTwoToThe31OnEveryBackEnd) {
  for (const char* options : {"--host h1:2", "--host h1:1,h2:1", "--host h1:1,h2:1 -x PADDLE_DP_BACKEND=gloo"}) {
    EXPECT_THAT(start_job(options, "huge").wait(),
                Ended(0, ContainsRegex("(uniform true, first 3, last 20, then 51.*){2}")));
  }
}

}  // namespace
}  // namespace paddle_dp::test
