#include <gmock/gmock.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

struct NormedNet : nn::Module {
  ToyNet toy = add_module("toy", ToyNet(Generator{2}, true, 0.2));
  nn::BatchNorm norm = add_module("norm", nn::BatchNorm(8));
};

// Some groups use the table densely, some skip the batch norm, and the last batch leaves groups empty.
NamedTensors reproduced_on(int ranks, int shards, bool with_norm = true) {
  std::vector<NamedTensors> of_rank(ranks);
  run_ranks(ranks, [&](const Communicator& world) {
    set_cpu_threads(1 + ranks % 2);
    const NormedNet net;
    const auto forward = [&](const Batch& part) {
      const int64_t first = with_norm && part.size() > 0 ? part.ids.values<int64_t>()[0] : 1;
      Variable features = net.toy.features(part);
      if (first % 3 == 0) features = net.norm(features);
      if (first % 7 == 0) features = features + mean(net.toy.words.weight, {0});
      return net.toy.head(features);
    };
    const Momentum optimizer(net.parameters(), {.learning_rate = 0.1, .clipping = {.global_norm = 0.3}});
    const Trainer trainer(world, net, optimizer, {forward, toy_loss},
                          {.parallel = {.bucket_bytes = 40 * ranks, .shards = shards}});
    trainer.fit(DataLoader(world, toy_data(203), {.global_batch = 50, .accumulate = 2}), {2});
    EXPECT_EQ(cpu_threads(), 1 + ranks % 2);
    of_rank[world.rank()] = net.state();
  });
  for (const NamedTensors& weights : of_rank) EXPECT_TRUE(is_close(weights, of_rank[0], 0));
  return of_rank[0];
}

TEST(Reproducible, AnyRanksThreadsAndBucketsGiveTheSameBits) {
  for (const int shards : {1, 4, 7, 8}) {
    const NamedTensors alone = reproduced_on(1, shards);
    for (const int ranks : {2, 3, 4, 5})
      EXPECT_TRUE(is_close(reproduced_on(ranks, shards), alone, 0)) << shards << " shards on " << ranks;
  }
}

TEST(Reproducible, TheAnswerIsTheUsualOneButForRounding) {
  EXPECT_TRUE(is_close(reproduced_on(3, 4, false), reproduced_on(1, 0, false), 1e-5));
}

TEST(Reproducible, NeedsDataThatComesInItsGroups) {
  const Communicator world = Communicator::alone();
  const ToyNet net;
  const DataParallel parallel(world, net, Sgd(net.parameters()), {.shards = 2});
  const auto data = [&](int shards) {
    return DataLoader(world, toy_data(8), {.global_batch = 8, .shards = shards}).epoch(0);
  };
  for (const int shards : {0, 4})
    EXPECT_THAT(error_of([&] { parallel.open_step(data(shards)()); }), testing::HasSubstr("in 2 sample groups"));
  EXPECT_THAT(error_of([&] { parallel.steps(data(1)); }), testing::HasSubstr("the DataLoader has 1 sample groups"));
}

TEST(Reproducible, EveryRankGetsWork) {
  run_ranks(3, [](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()), {.shards = 8});
    EXPECT_THAT(parallel.plan(),
                testing::AllOf(testing::HasSubstr("the ranks take 3, 3, 2."), testing::HasSubstr("sharded update"),
                               testing::HasSubstr("Batch norm takes the statistics of each group")));
    for (const Step& step : parallel.steps(DataLoader(world, toy_data(16), {.global_batch = 16}).epoch(0)))
      EXPECT_EQ(step.parts().size(), world.rank() < 2 ? 3 : 2);
  });
}

TEST(Replicas, ThatDivergeNameTheParameterEvenAtTheEndOfALargeOne) {
  run_ranks(3, [](const Communicator& world) {
    Generator rng{1};
    const nn::Embedding table(1 << 19, 5, rng, {.deviation = 0});
    const nn::Sequential net{{"table", table}};
    const DataParallel parallel(world, net, Sgd(net.parameters()), {.compare_every = 2});
    const auto take_steps = [&] {
      for (int step = 0; step < 4; ++step) parallel.open_step({}).commit();
    };
    take_steps();
    if (world.rank() == 2) table.weight.value().values<float>().back() = 1;
    EXPECT_THAT(error_of(take_steps), testing::HasSubstr("step 8: the replicas have diverged: table.weight on rank 2"));
  });
}

}  // namespace
}  // namespace paddle_dp::test
