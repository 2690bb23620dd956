// Each rank writes its own part of a checkpoint.
#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

// Trains a model whose tensors are large enough to be cut, with a companion and a moving average, up to `steps`.
NamedTensors train_pair(const Communicator& world, const CheckpointOptions& given, int64_t steps) {
  Generator rng{1};
  const nn::Sequential net{nn::Linear{4, 200, rng}, nn::Tanh{}, nn::Linear{200, 150, rng}};
  const nn::Embedding table{20, 150, rng};
  const nn::WeightAverage average(net, 0.5);
  const DataParallel second(world, table, Adagrad(table.parameters()), {.shards = 4});
  DataParallelOptions options{.checkpoints = given, .shards = 4, .companions = {{"table", second}}};
  options.checkpoints.extras = {extra_state("average", average)};
  const DataParallel first(world, net, Adam(net.parameters()), options);
  const auto take = [&](Step& step) {
    for (const Batch& part : step.parts()) step.backward(nn::mse_loss(net(part["x"]), sum(table(part["words"]), {1})));
    step.commit();
  };
  for (Step& step : first.steps(DataLoader(world, toy_data(80), {.global_batch = 8}).epoch(0))) {
    take(step);
    average.update();
    Step other = second.open_step(step);
    take(other);
    if (first.steps_taken() == steps) break;
  }
  first.save_checkpoint();
  NamedTensors all = average.weights();
  all["table"] = table.weight.value();
  return all;
}

NamedTensors train_pair_on(int ranks, int64_t steps, const std::function<CheckpointOptions(int)>& options_of_rank) {
  NamedTensors last;
  run_ranks(ranks, [&](const Communicator& world) {
    NamedTensors weights = train_pair(world, options_of_rank(world.rank()), steps);
    if (world.rank() == ranks - 1) last = std::move(weights);
  });
  return last;
}

const auto no_folder = [](int) { return CheckpointOptions{}; };

TEST(CheckpointParts, AreAboutEqualAndAnyRanksReadThem) {
  const ScratchDir dir;
  const auto common = [&](int) { return CheckpointOptions{.folder = dir.path(), .every = 2}; };
  const NamedTensors saved = train_pair_on(4, 3, common);
  std::vector<uintmax_t> bytes(4);
  for (const std::string& name : names_in(dir / "step-000000003")) {
    if (name != "manifest.pb")
      bytes.at(std::stoi(name.substr(name.find('-') + 1))) +=
          std::filesystem::file_size(dir / ("step-000000003/" + name));
  }
  EXPECT_LT(std::ranges::max(bytes), 1.3 * std::ranges::min(bytes));
  EXPECT_TRUE(is_close(load_checkpoint_weights(Communicator::alone(), dir.path(), {}, "table")->tensors.at("weight"),
                       saved.at("table"), 0));

  train_pair_on(1, 5, common);
  EXPECT_TRUE(is_close(train_pair_on(3, 8, common), train_pair_on(2, 8, no_folder), 0));
}

TEST(CheckpointParts, AreAllInEachHostsFolderSoThatAnyOneIsEnough) {
  for (const std::optional<EncryptionKey>& key : {std::optional<EncryptionKey>(), std::optional(EncryptionKey{{1}})}) {
    const ScratchDir dir;
    const auto folder_of = [&](int host) {
      return CheckpointOptions{.folder = dir / std::to_string(host), .key = key};
    };
    train_pair_on(4, 3, [&](int rank) { return folder_of(rank % 3); });
    EXPECT_EQ(names_in(dir / "1/step-000000003"), names_in(dir / "0/step-000000003"));
    EXPECT_TRUE(is_close(train_pair_on(2, 6, [&](int rank) { return folder_of(rank == 0 ? 7 : 2); }),
                         train_pair_on(1, 6, no_folder), 0));
    EXPECT_THAT(names_in(dir / "7"), testing::ElementsAre("lock", "step-000000003", "step-000000006"));
  }
}

TEST(CheckpointParts, OfACompanionAreNeitherLeftOutNorMadeUp) {
  const ScratchDir dir;
  train_pair_on(1, 1, [&](int) { return CheckpointOptions{dir.path()}; });
  const ToyNet net;
  EXPECT_THAT(error_of([&] {
                DataParallel(Communicator::alone(), net, Sgd(net.parameters()),
                             {.checkpoints = {dir.path()}, .shards = 4});
              }),
              HasSubstr("it has the companion 'table', and this run has not"));
}

TEST(CheckpointParts, OfExtrasThatDifferBetweenRanksAreRefused) {
  const ScratchDir dir;
  run_ranks(2, [&](const Communicator& world) {
    const ToyNet net;
    const ExtraState extra{"own", [&] { return NamedTensors{{"x", Tensor::zeros({world.rank()})}}; }, nullptr};
    const DataParallel parallel(world, net, Sgd(net.parameters()),
                                {.checkpoints = {.folder = dir.path(), .extras = {extra}}});
    EXPECT_THAT(error_of([&] { parallel.save_checkpoint(); }), HasSubstr("must be the same on all ranks"));
  });
  EXPECT_THAT(names_in(dir.path()), testing::ElementsAre("lock"));
}

}  // namespace
}  // namespace paddle_dp::test
