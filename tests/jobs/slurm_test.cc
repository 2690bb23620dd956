#include "tests/jobs/slurm.h"

namespace paddle_dp::test {
namespace {

TEST_F(Slurm, TheBatchScriptKeepsArgumentsOptionsAndSetUpLines) {
  const Words rank = shell("echo \"$SLURM_JOB_NAME, $LOADED\"; $0 && exec \"$@\"") + joining_rank();
  EXPECT_THAT(submit(R"(--nnodes 2 --nproc_per_node 2 --sbatch_args "-J 'a \"b\" #c'" --setup 'export LOADED=yes')",
                     rank + argument_recorder("arguments")),
              Ended(0, AllOf(HasSubstr("[rank 3] a \"b\" #c, yes\n"),
                             HasSubstr("rank 3 of 4, local 1 of 2, binds 10.77.0.2,"))));
  EXPECT_EQ(read_file(folder() / "arguments.3"), recorded_arguments());
}

TEST_F(Slurm, AnAllocationNeedsNoFlags) {
  const Words launch = launch_command("", joining_rank());
  EXPECT_THAT(run_in_cluster(Words{"salloc", "-N2", "-n3"} + launch), Ended(0, HasSubstr("met 0,1,2\n")));
  EXPECT_THAT(run_in_cluster(Words{"salloc", "-N2"} + launch_command("--nproc 3", joining_rank())),
              Ended(0, HasSubstr("rank 5 of 6, local 2 of 3")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N2"} + launch_command("", shell("exit $((RANK * 6))"))),
              Ended(6, HasSubstr("on h2) exited with status 6")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N2", "-n4"} + joining_rank()),
              Ended(0, HasSubstr("round 1: rank 3 of 4, local 1 of 2, binds 10.77.0.2,")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N1", "-n2"} + joining_rank()),
              Ended(0, HasSubstr("round 1: rank 1 of 2, local 1 of 2, binds 127.0.0.1,")));
}

}  // namespace
}  // namespace paddle_dp::test
