#include "collectives/rendezvous/identity.h"

#include <gmock/gmock.h>

#include "collectives/rendezvous/names.h"
#include "runtime/base/cards.h"
#include "tests/support/errors.h"

namespace paddle_dp::rendezvous {
namespace {

using testing::HasSubstr;

Identity announced(const Environment& environment) { return identity_from(environment).value_or(Identity{.size = 0}); }

std::string identity_error(const Environment& environment) {
  return test::error_of([&] { identity_from(environment); });
}

TEST(Identity, AProcessWithoutPeersIsAlone) {
  EXPECT_FALSE(identity_from({}));
  EXPECT_FALSE(identity_from({{"WORLD_SIZE", "1"}}));
  EXPECT_FALSE(identity_from({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}})) << "a batch script";
}

TEST(Identity, HalfAnAnnouncementIsNoWorldOfOne) {
  EXPECT_THAT(identity_error({{"PADDLE_TRAINERS_NUM", "4"}}), HasSubstr("PADDLE_TRAINER_ID is not set"));
  EXPECT_THAT(identity_error({{"RANK", "1"}}), HasSubstr("WORLD_SIZE is not set"));
  EXPECT_THAT(identity_error({{"RANK", "1"}, {"WORLD_SIZE", "2"}}), HasSubstr("nothing says where rank 0 is"));
  EXPECT_THAT(identity_error({{"RANK", "2"}, {"WORLD_SIZE", "2"}}), HasSubstr("RANK is 2, but WORLD_SIZE is only 2"));
  EXPECT_THAT(identity_error({{"RANK", "x"}, {"WORLD_SIZE", "2"}}), HasSubstr("RANK is 'x'"));
  EXPECT_THAT(identity_error({{"OMPI_COMM_WORLD_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "1"}, {"WORLD_SIZE", "4"}}),
              HasSubstr("WORLD_SIZE announces 4 ranks, but mpirun started 1"));
}

TEST(Identity, SrunWithoutPmixMeetsOnTheFirstNode) {
  Environment step{{"SLURM_PROCID", "3"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_NODELIST", "gpu[07-08]"}};
  EXPECT_EQ(announced(step).starter, Starter::srun);
  EXPECT_THAT(announced(step).address, testing::StartsWith("gpu07:"));
  step["PMIX_RANK"] = "3";
  EXPECT_EQ(announced(step).discovery, Discovery::mpi);
}

TEST(Identity, TorchrunInsideSrunCountsAndKeepsItsPort) {
  const Identity identity = announced({{"SLURM_PROCID", "1"},
                                       {"SLURM_STEP_NUM_TASKS", "2"},
                                       {"RANK", "5"},
                                       {"WORLD_SIZE", "8"},
                                       {"MASTER_ADDR", "head"},
                                       {"MASTER_PORT", "29500"},
                                       {"TORCHELASTIC_USE_AGENT_STORE", "True"}});
  EXPECT_EQ(identity.rank, 5);
  EXPECT_EQ(identity.address, "head:29501");
}

TEST(Identity, MpiexecInsideSlurmCountsAndSrunWithPmiDoesNot) {
  Environment ranks{{"SLURM_PROCID", "0"},
                    {"SLURM_STEP_NUM_TASKS", "1"},
                    {"SLURM_STEP_NODELIST", "a"},
                    {"PMI_RANK", "2"},
                    {"PMI_SIZE", "4"}};
  EXPECT_THAT(identity_error(ranks), HasSubstr("PMI_SIZE is 4, but nothing says where rank 0 is"));
  ranks["PMI_FD"] = "6";
  EXPECT_EQ(announced(ranks).discovery, Discovery::pmi);
  EXPECT_EQ(announced(ranks).rank, 2);
  EXPECT_EQ(announced(ranks).size, 4);
  ranks["SLURM_STEP_NUM_TASKS"] = "4";
  EXPECT_EQ(announced(ranks).starter, Starter::srun) << "srun --mpi=pmi2";
  ranks["MPI_LOCALNRANKS"] = "1";
  EXPECT_EQ(announced(ranks).starter, Starter::mpiexec) << "one rank a node";
}

TEST(Identity, AKubeflowPodWithoutALauncherIsOneRank) {
  Environment pod{
      {"PET_NNODES", "2"}, {"PET_NODE_RANK", "1"}, {"PET_MASTER_ADDR", "fd00::1"}, {"PET_MASTER_PORT", "7"}};
  EXPECT_EQ(announced(pod).rank, 1);
  EXPECT_EQ(announced(pod).size, 2);
  EXPECT_EQ(announced(pod).address, "[fd00::1]:7");
  for (const char* ranks : {"4", "auto", "gpu"}) {
    pod["PET_NPROC_PER_NODE"] = ranks;
    EXPECT_THAT(identity_error(pod), HasSubstr("start it through paddle-launch"));
  }
  EXPECT_FALSE(identity_from({{"PET_NNODES", "1"}, {"PET_NPROC_PER_NODE", "auto"}}));
}

TEST(Identity, NoAnnouncementOfSeveralProcessesEndsInFewer) {
  const std::vector<Environment> announcements{
      {{"PET_NNODES", "2"}},
      {{"PET_NNODES", "1:4"}},
      {{"PET_NNODES", "1"}, {"PET_NPROC_PER_NODE", "2"}},
      {{"PADDLE_NNODES", "2"}},
      {{"PADDLE_TRAINER_ENDPOINTS", "a:1,b:1"}},
      {{"PADDLE_IPS", "a,b"}},
      {{"PMI_SIZE", "2"}},
      {{"PMI_PORT", "a:1"}},
      {{"PMIX_RANK", "0"}},
      {{"PALS_RANKID", "1"}},
      {{"MV2_COMM_WORLD_SIZE", "2"}},
      {{"JSM_NAMESPACE_SIZE", "2"}},
      {{"AWS_BATCH_JOB_NUM_NODES", "2"}},
      {{"WORLD_SIZE", "1"}, {"RANK", "0"}, {"PMI_SIZE", "4"}, {"PMI_RANK", "2"}},
      {{"WORLD_SIZE", "1"}, {"RANK", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "2"}},
      {{"WORLD_SIZE", "8"}, {"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NODELIST", "a"}},
      {{"PET_NNODES", "2"}, {"OMPI_COMM_WORLD_SIZE", "1"}, {"OMPI_COMM_WORLD_RANK", "0"}}};
  for (const Environment& environment : announcements) {
    EXPECT_THROW(identity_from(environment), InvalidArgument) << testing::PrintToString(environment);
  }
}

TEST(Identity, SlurmHostListsAreExpanded) {
  EXPECT_THAT(expand_host_list("a,gpu[09-10,7],r[1-2]n[1]"),
              testing::ElementsAre("a", "gpu09", "gpu10", "gpu7", "r1n1", "r2n1"));
  EXPECT_THAT(test::error_of([] { expand_host_list("n[1-2000000000]"); }), HasSubstr("more than"));
}

TEST(GivenCard, FollowsTheLauncherOrElseTheLocalRank) {
  const auto gpu = DeviceKind::gpu;
  EXPECT_EQ(given_card(gpu, 4, {}), 0);
  EXPECT_EQ(given_card(gpu, 0, {}), std::nullopt);
  EXPECT_EQ(given_card(gpu, 4, {{"FLAGS_selected_gpus", "3"}, {"LOCAL_RANK", "1"}}), 3);
  EXPECT_EQ(given_card(DeviceKind::xpu, 2, {{"FLAGS_selected_xpus", "1"}}), 1);
  EXPECT_EQ(given_card(gpu, 4, {{"PADDLE_DP_RENDEZVOUS", "a:1"}, {"LOCAL_RANK", "1"}}), std::nullopt);
  EXPECT_EQ(given_card(gpu, 4, {{"OMPI_COMM_WORLD_LOCAL_RANK", "2"}, {"SLURM_LOCALID", "0"}}), 2);
  EXPECT_EQ(given_card(gpu, 4, {{"SLURM_LOCALID", "3"}}), 3);
  EXPECT_EQ(given_card(gpu, 1, {{"SLURM_LOCALID", "3"}, {"CUDA_VISIBLE_DEVICES", "0"}}), 0);
  EXPECT_EQ(given_card(gpu, 2, {{"SLURM_LOCALID", "1"}, {"SLURM_GPUS_PER_TASK", "a100:2"}}), 0);
  EXPECT_THROW(given_card(gpu, 2, {{"OMPI_COMM_WORLD_LOCAL_RANK", "2"}}), DeviceError);
  EXPECT_THROW(given_card(gpu, 2, {{"FLAGS_selected_gpus", "2"}}), DeviceError);
}

}  // namespace
}  // namespace paddle_dp::rendezvous
