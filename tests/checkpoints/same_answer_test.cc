// The train programs give one answer on any number of ranks: to rounding, and with --reproducible to the bit.
#include <fmt/core.h>

#include "tests/jobs/two_hosts.h"
#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"

namespace paddle_dp::test {
namespace {

// With dropout or batch norm where the model has them, accumulation, and data that the batch does not divide.
Words small_training(const std::string& model, const ScratchDir& data) {
  write_idx_folder(data);
  const std::string text = data.write("text", two_topic_text());
  const std::map<std::string, Words> programs{
      {"mlp", {"train-mnist", "--data", data.path()}},
      {"resnet", {"train-resnet", "--data", data.path()}},
      {"word2vec", {"train-word2vec", "--data", text, "--subsampling", "0"}},
      {"gpt", {"train-gpt", "--data", text, "--depth", "1", "--width", "32", "--context", "64", "--dropout", "0.1"}},
      {"lstm", {"train-lstm", "--data", text, "--width", "16", "--context", "64", "--dropout", "0.1"}},
      {"ctr", {"train-ctr", "--data", data / "clicks.csv", "--label", "click", "--table-rows", "100"}},
      {"keyed",
       {"train-ctr", "--data", data / "clicks.csv", "--min-count", "2", "--table-memory", "0.001", "--shrink-every",
        "7", "--shrink-score", "0.3"}}};
  std::string clicks = "click,item,place\n";
  for (int i = 0; i < 100; ++i) clicks += fmt::format("{},item{},place{}\n", i % 3 / 2, i % 6, i % 11);
  data.write("clicks.csv", clicks);
  return programs.at(model) + Words{"--batch", "13", "--accumulate", "2", "--steps", model == "resnet" ? "3" : "20"};
}

// The mlp takes SGD here. Adam gives a gradient near zero a whole step, which magnifies rounding until it tips a ReLU
// and the runs part, on seeds that depend on the processor. Under SGD a rate that is off by 1% moves a loss by 6e-4.
TEST(TrainPrograms, GiveTheSameLossesOnOneTwoThreeAndFiveRanks) {
  const ScratchDir data;
  for (const std::string model : {"mlp", "resnet", "word2vec", "gpt", "lstm", "ctr"}) {
    const bool is_mlp = model == "mlp";
    const Words training =
        small_training(model, data) + (is_mlp ? Words{"--optimizer", "sgd", "--lr", "0.01"} : Words{});
    for (int seed = 0; seed < (is_mlp ? 3 : 1); ++seed) {
      const auto losses_on = [&](int ranks) -> std::vector<double> {
        return train_on(ranks, training + Words{"--seed", std::to_string(seed)})["losses"];
      };
      const std::vector<double> alone = losses_on(1);
      EXPECT_GE(alone.size(), 3);
      for (const int ranks : {2, 3, 5}) {
        EXPECT_THAT(losses_on(ranks), testing::Pointwise(testing::DoubleNear(is_mlp ? 2e-5 : 1e-4), alone))
            << model << " on " << ranks << " with seed " << seed;
      }
    }
  }
}

TEST(TrainPrograms, SkipTheSameFloat16StepsOnAnyRanks) {
  const ScratchDir data;
  for (const std::string model : {"gpt", "resnet"}) {
    const Words training =
        small_training(model, data) + Words{"--amp", "fp16", "--loss-scale", model == "gpt" ? "16777216" : "65536"};
    const nlohmann::json alone = train_on(1, training);
    EXPECT_TRUE(model != "gpt" || alone["skipped_steps"] > 0);
    for (const int ranks : {2, 5})
      EXPECT_EQ(train_on(ranks, training)["loss_scale"], alone["loss_scale"]) << model << " on " << ranks;
  }
}

Words reproducible_training(const std::string& model, const ScratchDir& data) {
  return small_training(model, data) + Words{"--reproducible", "--device", "cpu", "--save", data / "weights"};
}

std::string take_weights(const ScratchDir& data) {
  std::string bytes = read_file(data / "weights");
  EXPECT_TRUE(std::filesystem::remove(data / "weights"));
  return bytes;
}

std::string weights_reproduced_on(int ranks, const std::string& model) {
  const ScratchDir data;
  train_on(ranks, reproducible_training(model, data));
  return take_weights(data);
}

constexpr std::array reproduced_models{"mlp", "resnet", "word2vec", "gpt", "keyed"};

TEST(TrainPrograms, SaveTheSameBytesOnOneToFourRanksIfReproducible) {
  for (const char* model : reproduced_models) {
    const std::string alone = weights_reproduced_on(1, model);
    for (const int ranks : {2, 3, 4})
      EXPECT_TRUE(weights_reproduced_on(ranks, model) == alone) << model << " on " << ranks;
  }
}

// The hosts' ranks, 1 and 3, cut across the tree.
TEST_F(TwoHosts, SaveTheBytesOfOneRankThroughGlooAndOpenMpiIfReproducible) {
  folder().write("hosts", "h1:1\nh2:3\n");
  for (const char* model : reproduced_models) {
    const std::string alone = weights_reproduced_on(1, model);
    Words program = reproducible_training(model, folder());
    program[0] = built("bin/" + program[0]);
    Process& second = launch_on(2, "--nproc 3", program);
    EXPECT_THAT(launch_on(1, "--nproc 1", program).wait(), Ended(0, HasSubstr("gloo")));
    second.wait();
    EXPECT_TRUE(take_weights(folder()) == alone) << model << " through Gloo";
    EXPECT_THAT(run_on(1, launch_command("--hostfile hosts", program)), Ended(0, HasSubstr("mpi")));
    EXPECT_TRUE(take_weights(folder()) == alone) << model << " through Open MPI";
  }
}

}  // namespace
}  // namespace paddle_dp::test
