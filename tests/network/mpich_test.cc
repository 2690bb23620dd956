// Programs under Hydra, the mpiexec of MPICH, though the library was built with Open MPI.

#include "tests/jobs/slurm.h"
#include "tests/network/helpers.h"

namespace paddle_dp::test {
namespace {

template <class Bed>
class WithMpich : public Bed {
 protected:
  void SetUp() override {
    if (run(shell("command -v mpiexec.hydra")).status != 0) GTEST_SKIP() << "mpich is not installed";
    Bed::SetUp();
  }
};

using Mpich = WithMpich<TwoHosts>;
using MpichInSlurm = WithMpich<Slurm>;

Words mpiexec(const std::string& options) { return launcher::split_words("mpiexec.hydra " + options); }

TEST_F(Mpich, RanksJoinOnOneHostAndOnTwoWithoutASecretOfTheUsers) {
  EXPECT_THAT(run_on(1, mpiexec("-n 3") + rank_program("twice")), summed_as(2, 3, "shm"));
  EXPECT_THAT(run_on(1, mpiexec("-n 1") + joining_rank()), Ended(0, "alone\n"));
  const Words on_both = mpiexec("-iface eth0 -hosts h1:1,h2:2 -n 3 -launcher rsh -launcher-exec ./remote-shell");
  EXPECT_THAT(run_on(1, on_both + rank_program("twice")), summed_as(2, 3, "shm+gloo"));
  EXPECT_FALSE(std::filesystem::exists(folder() / ".paddle-dp"));
}

TEST_F(Mpich, ARankThatNeverJoinsFailsTheJob) {
  const Words rank = shell("[ $PMI_RANK = 1 ] && exec sleep 600; exec $0") + joining_rank();
  const Outcome outcome = run_on(1, mpiexec("-n 2") + rank, {{"PADDLE_DP_JOIN_TIMEOUT", "0.3"}});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("did not join within 0.3 s"));
}

TEST_F(Mpich, AModeThatHidesTheSizeIsRefused) {
  EXPECT_THAT(run_on(1, mpiexec("-pmi-port -n 2") + joining_rank()), Ended(1, HasSubstr("without -pmi-port")));
}

TEST_F(MpichInSlurm, ItsRanksCountAndNotTheTasksOfItsStep) {
  const auto allocated = [&](const std::string& nodes, const std::string& ranks) {
    return run_in_cluster(Words{"salloc", nodes, "--exclusive"} + mpiexec("-iface eth0 " + ranks) +
                          rank_program("twice"));
  };
  EXPECT_THAT(allocated("-N1", "-n 4"), summed_as(3, 4, "shm"));
  EXPECT_THAT(allocated("-N2", "-n 4 -ppn 2"), summed_as(3, 4, "shm+gloo"));
  EXPECT_THAT(allocated("-N2", "-n 2 -ppn 1"), summed_as(1, 2));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N2", "--mpi=pmi2"} + rank_program("twice")), summed_as(1, 2));
}

}  // namespace
}  // namespace paddle_dp::test
