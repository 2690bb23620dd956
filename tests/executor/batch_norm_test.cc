#include <gmock/gmock.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

nn::Sequential normed_network() {
  Generator rng{3};
  return {{"hidden", nn::Linear{4, 6, rng}}, {"norm", nn::BatchNorm(6)}, {"head", nn::Linear{6, 3, rng}}};
}

Batch toy_samples(int64_t first, int64_t count) {
  const Tensor ids = arange(9).slice(0, first, count);
  return {toy_data(9).load({ids.values<const int64_t>()}), ids};
}

TEST(SynchronisedBatchNorm, UnequalAndEmptySharesGiveTheWholeBatchsResult) {
  const nn::Sequential plain = normed_network();
  const Batch whole = toy_samples(0, 9);
  toy_loss(plain(whole["x"]), whole).backward();
  Sgd(plain.parameters(), {0.5}).step();
  run_ranks(4, [&](const Communicator& world) {
    constexpr std::array<int64_t, 5> starts{0, 0, 6, 7, 9};
    const nn::Sequential net = normed_network();
    const DataParallel parallel(world, net, Sgd(net.parameters(), {0.5}));
    Step step =
        parallel.open_step({toy_samples(starts[world.rank()], starts[world.rank() + 1] - starts[world.rank()])});
    for (const Batch& part : step.parts()) step.backward(toy_loss(net(part["x"]), part));
    step.commit();
    EXPECT_TRUE(is_close(net.state(), plain.state(), 1e-6));
  });
}

TEST(SynchronisedBatchNorm, InABranchThatOnlySomeRanksTakeIsAnError) {
  run_ranks(2, [](const Communicator& world) {
    const nn::Sequential net = normed_network();
    const DataParallel parallel(world, net, Sgd(net.parameters()));
    Step step = parallel.open_step({toy_samples(4 * world.rank(), 4)});
    const auto take = [&] {
      for (const Batch& part : step.parts()) {
        if (world.rank() == 0) step.backward(toy_loss(net(part["x"]), part));
      }
      step.commit();
    };
    EXPECT_THAT(error_of(take), testing::HasSubstr("rank 0 is at the layer of norm.weight and rank 1 at the end"));
  });
}

TEST(SynchronisedBatchNorm, AVetoOrAnOverflowOnOneRankLeavesNoTrace) {
  run_ranks(2, [](const Communicator& world) {
    enum class Fate : uint8_t { applied, vetoed, overflows };
    const auto weights_after = [&](const std::vector<Fate>& fates) {
      const nn::Sequential net = normed_network();
      const Adam optimizer(net.parameters(), {0.1});
      optimizer.set_schedule(linear_schedule(5));
      const DataParallel parallel(world, net, optimizer, {.scaler = LossScaler({.initial_scale = 8})});
      for (const Fate fate : fates) {
        Step step = parallel.open_step({toy_samples(4 * world.rank(), 4)});
        for (const Batch& part : step.parts())
          step.backward(toy_loss(net(part["x"]) * (fate == Fate::overflows && world.rank() == 1 ? NAN : 1), part));
        if (fate == Fate::vetoed && world.rank() == 0) step.veto();
        EXPECT_EQ(step.commit().applied, fate == Fate::applied);
      }
      return net.state();
    };
    const NamedTensors undisturbed = weights_after({Fate::applied, Fate::applied});
    EXPECT_TRUE(is_close(weights_after({Fate::applied, Fate::vetoed, Fate::overflows, Fate::applied}), undisturbed, 0));
  });
}

}  // namespace
}  // namespace paddle_dp::test
