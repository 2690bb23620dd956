// The same training on every route gives the losses of one host, and ends everywhere when a part of it fails.

#include <csignal>
#include <map>
#include <random>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tests/jobs/slurm.h"

namespace paddle_dp::test {
namespace {

constexpr int steps = 10;

// Words of very unequal frequency, so that ranks share some rows and not others.
std::string random_text() {
  std::mt19937 random(1);
  std::geometric_distribution<int> pick(0.01);
  std::string text;
  for (int i = 0; i < 20000; ++i) {
    const int word = pick(random);
    text += {static_cast<char>('a' + word % 26), static_cast<char>('a' + word / 26 % 26), ' '};
  }
  return text;
}

Words training(const std::string& model, const ScratchDir& folder, int length = steps) {
  const Words common{"--device", "cpu", "--steps", std::to_string(length), "--report", folder / "report.json"};
  // Adam magnifies rounding, which then tips a ReLU several times as often.
  if (model == "mlp") return Words{built("bin/train-mnist"), "--optimizer", "momentum", "--lr", "0.01"} + common;
  return Words{built("bin/train-word2vec"), "--data", folder.write("text", random_text()), "--subsampling", "0"} +
         common;
}

const std::vector<double>& losses_on_one_host(const std::string& model) {
  static std::map<std::string, std::vector<double>> losses;
  if (!losses.contains(model)) {
    const ScratchDir folder;
    EXPECT_THAT(run(launch_command("--nproc 2 --log_dir ''", training(model, folder))), Ended(0, testing::_));
    nlohmann::json::parse(read_file(folder / "report.json"))["losses"].get_to(losses[model]);
  }
  return losses[model];
}

void expect_trained(const Outcome& outcome, const ScratchDir& folder, const std::string& model, int ranks,
                    const std::string& backend) {
  SCOPED_TRACE(fmt::format("{} on {} ranks through {}", model, ranks, backend));
  ASSERT_THAT(outcome, Ended(0, testing::_));
  const auto report = nlohmann::json::parse(read_file(folder / "report.json"));
  std::filesystem::remove(folder / "report.json");
  EXPECT_THAT(report["backend"].get<std::string>(), HasSubstr(backend));
  const auto losses = report["losses"].get<std::vector<double>>();
  EXPECT_EQ(losses.size(), steps);
  EXPECT_THAT(losses, testing::Pointwise(testing::DoubleNear(1e-4), losses_on_one_host(model)));
  const auto digests = report["weights_digest"].get<Words>();
  EXPECT_EQ(digests, Words(ranks, digests.at(0)));
}

// The model, and the ranks of the first host. The second has two.
class Training : public TwoHosts, public testing::WithParamInterface<std::tuple<std::string, int>> {};

TEST_P(Training, ThroughGlooHasTheLossesOfOneHost) {
  const auto& [model, first_ranks] = GetParam();
  const Words program = training(model, folder());
  Process& second = launch_on(2, "--nproc 2", program);
  expect_trained(launch_on(1, fmt::format("--nproc {}", first_ranks), program).wait(), folder(), model, first_ranks + 2,
                 "gloo");
  EXPECT_THAT(second.wait(), Ended(0, testing::_));
}

TEST_P(Training, ThroughOpenMpiHasTheLossesOfOneHost) {
  const auto& [model, first_ranks] = GetParam();
  folder().write("hosts", fmt::format("h1:{}\nh2:2\n", first_ranks));
  expect_trained(run_on(1, launch_command("--hostfile hosts", training(model, folder()))), folder(), model,
                 first_ranks + 2, "mpi");
}

INSTANTIATE_TEST_SUITE_P(OnTwoHosts, Training,
                         testing::Combine(testing::Values("mlp", "word2vec"), testing::Values(2, 1)),
                         [](const auto& test) {
                           return fmt::format("{}_{}_and_2", std::get<0>(test.param), std::get<1>(test.param));
                         });

TEST_F(TwoHosts, BareMpirunTrainsWithRanksDealtInTurn) {
  const Words layout{"--host", "h1:2,h2:2", "--map-by", "node"};
  expect_trained(run_on(1, under_mpirun(4, layout + training("word2vec", folder()))), folder(), "word2vec", 4, "mpi");
}

TEST_F(Slurm, ASubmittedJobAndBareSrunTrain) {
  expect_trained(submit("--nproc_per_node 2", training("mlp", folder())), folder(), "mlp", 2, "shm");
  const Words program = training("word2vec", folder());
  expect_trained(run_in_cluster(Words{"srun", "-N2", "-n3", "--mpi=none"} + program), folder(), "word2vec", 3, "gloo");
  expect_trained(run_in_cluster(Words{"srun", "-N2", "-n3", "--mpi=pmix"} + program), folder(), "word2vec", 3, "mpi");
}

// A job of two ranks on each host, in the middle of its training.
class RunningJob : public TwoHosts {
 protected:
  void SetUp() override {
    TwoHosts::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    const Words endless = shell(R"(echo pid $$; exec "$0" "$@")") + training("word2vec", folder(), 100'000'000);
    first = &launch_on(1, "--nproc 2 --host_timeout 3", endless);
    second = &launch_on(2, "--nproc 2 --host_timeout 3", endless);
    first->wait_for_output("step 1:");
    second->wait_for_output("[rank 3] pid");
  }

  void TearDown() override {
    if (first != nullptr) {
      EXPECT_TRUE(all_processes_end(first->output() + second->output()));
    }
    TwoHosts::TearDown();
  }

  Process* first = nullptr;
  Process* second = nullptr;
};

TEST_F(RunningJob, AKilledRankIsTheCauseOnEveryHost) {
  const std::string output = second->output();
  const std::string_view marker = "[rank 3] pid ";
  kill(std::stoi(output.substr(output.find(marker) + marker.size())), SIGKILL);
  for (Process* launcher : {first, second}) {
    EXPECT_THAT(launcher->wait(), Ended(137, testing::ContainsRegex("launch: rank 3 .pid [0-9]+ on h2. was killed")));
  }
}

TEST_F(RunningJob, ACutLinkEndsBothSidesWithTheOthersName) {
  cut_link();
  EXPECT_THAT(first->wait(), Ended(1, HasSubstr("paddle-launch: lost host h2")));
  EXPECT_THAT(second->wait(), Ended(1, HasSubstr("paddle-launch: lost host h1")));
}

TEST_F(RunningJob, AHostThatDiesWithoutAWordIsNamed) {
  cut_link();
  kill(first->pid(), SIGKILL);
  EXPECT_THAT(second->wait(), Ended(1, HasSubstr("paddle-launch: lost host h1")));
}

TEST_F(RunningJob, ADeadLauncherIsTheCauseAndNotTheRanksThatMissItsRanks) {
  kill(second->pid(), SIGKILL);
  EXPECT_THAT(first->wait(), Ended(1, HasSubstr("paddle-launch: lost host h2")));
}

}  // namespace
}  // namespace paddle_dp::test
