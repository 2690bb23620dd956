// The manifest of the manual, and Kubeflow's variables, with the two hosts as pods.

#include "tests/network/helpers.h"

namespace paddle_dp::test {
namespace {

using Kubernetes = TwoHosts;

TEST_F(Kubernetes, TheManifestTrainsThoughNamesArePublishedLate) {
  if (run({"/usr/bin/python3", "-c", "import yaml"}).status != 0) GTEST_SKIP() << "python3-yaml is not installed";
  std::filesystem::create_directories(folder() / "secrets/paddle-dp");
  folder().write("secrets/paddle-dp/token", "sesame");
  const Environment image{{"PATH", built("bin") + ":/usr/bin:/bin"}};
  Process& first = start_on(1, helper_script("pod.py") + Words{"0", "10.77.0.1"}, image);
  Process& second = start_on(2, helper_script("pod.py") + Words{"1", "10.77.0.2"}, image);
  for (const Process* pod : {&first, &second}) pod->wait_for_output("is unknown on train-");
  for (const int host : {1, 2}) run_on(host, shell("cat dns >>/etc/hosts"));
  EXPECT_THAT(first.wait(), Ended(0, HasSubstr("2 rank(s)")));
  EXPECT_THAT(second.wait(), Ended(0, testing::_));
  EXPECT_TRUE(std::filesystem::exists(folder() / "model.safetensors"));
}

TEST_F(Kubernetes, AProgramWithoutALauncherJoinsKubeflowsPods) {
  const auto pod = [](const char* index) {
    return Environment{{"PET_NNODES", "2"},       {"PET_NODE_RANK", index},     {"PET_NPROC_PER_NODE", "1"},
                       {"PET_MASTER_ADDR", "h1"}, {"PET_MASTER_PORT", "29500"}, {"PADDLE_DP_JOB_TOKEN", "sesame"}};
  };
  Process& first = start_on(1, rank_program("twice"), pod("0"));
  EXPECT_THAT(run_on(2, rank_program("twice"), pod("1")), summed_as(1, 2));
  EXPECT_THAT(first.wait(), summed_as(0, 2));
}

}  // namespace
}  // namespace paddle_dp::test
