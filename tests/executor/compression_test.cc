#include <gmock/gmock.h>

#include "runtime/kernels/select.h"
#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

// Four weights whose gradient on each rank the test chooses. DGC sends one element of it.
struct FourWeights : nn::Module {
  FourWeights() : weights(add_parameter("weights", Tensor::zeros({4}))) {}

  static DataParallelOptions options(DgcOptions dgc = {0, 0, {0.75}, 4}) { return {.compression = {.dgc = dgc}}; }

  // The gradients of all ranks are added.
  std::vector<float> step(const Communicator& world, const DataParallel& parallel, const std::vector<float>& gradient,
                          bool veto = false) const {
    Step step = parallel.open_step({Batch{.ids = arange(1)}});
    step.backward({sum(weights * Variable(Tensor::from(gradient))) * world.size(), 1});
    if (veto) step.veto();
    step.commit();
    return weights.value().to_vector<float>();
  }

  Variable weights;
};

auto are(float a, float b, float c, float d) { return testing::Pointwise(testing::FloatEq(), {a, b, c, d}); }

TEST(Dgc, SendsTheLargestAndKeepsTheRestThroughSkippedSteps) {
  run_ranks(2, [](const Communicator& world) {
    const FourWeights net;
    DataParallelOptions options = FourWeights::options();
    options.scaler = LossScaler{};
    const DataParallel parallel(world, net, Sgd(net.parameters(), {1}), options);
    const std::vector<float> own = world.rank() == 0 ? std::vector<float>{1, -4, 3, 0} : std::vector<float>{2, 0, 0, 5};
    EXPECT_THAT(net.step(world, parallel, own), are(0, 4, 0, -5));
    EXPECT_THAT(net.step(world, parallel, own, true), are(0, 4, 0, -5));
    EXPECT_THAT(net.step(world, parallel, {0, world.rank() == 1 ? INFINITY : 0, 0, 0}), are(0, 4, 0, -5));
    EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-2, 4, -3, -5));
    EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-3, 4, -3, -5));
  });
}

TEST(Dgc, AppliesMomentumBeforeItSelectsAndClearsWhatItSends) {
  const Communicator world = Communicator::alone();
  const FourWeights net;
  const DataParallel parallel(world, net, Momentum(net.parameters(), {1, 0.5}),
                              FourWeights::options({1, 0, {0.75}, 4}));
  EXPECT_THAT(net.step(world, parallel, {8, 6, 0, 0}), are(-8, -6, 0, 0));      // Not yet compressed.
  EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-12, -6, 0, 0));     // The velocity is 4, 3.
  EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-12, -10.5, 0, 0));  // 3 + 1.5 was waiting.
  EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-12, -10.5, 0, 0));
}

TEST(Dgc, RampsUp) {
  const Communicator world = Communicator::alone();
  const FourWeights net;
  const DataParallel parallel(world, net, Sgd(net.parameters(), {1}), FourWeights::options({0, 3, {0, 0.5, 0.75}, 4}));
  EXPECT_THAT(net.step(world, parallel, {1, 2, 3, 4}), are(-1, -2, -3, -4));
  EXPECT_THAT(net.step(world, parallel, {1, 2, 3, 4}), are(-1, -2, -6, -8));
  EXPECT_THAT(net.step(world, parallel, {1, 9, 3, 4}), are(-1, -13, -6, -8));
}

TEST(Dgc, ResidualsAreRestoredOrSharedOut) {
  std::string saved;
  run_ranks(2, [&](const Communicator& world) {
    const FourWeights net;
    const DataParallel parallel(world, net, Sgd(net.parameters(), {1}), FourWeights::options());
    net.step(world, parallel, world.rank() == 0 ? std::vector<float>{9, 6, 0, 0} : std::vector<float>{9, 0, 3, 0});
    if (std::string bytes = parallel.serialize(); world.rank() == 0) saved = std::move(bytes);
  });
  for (const int ranks : {1, 2, 3}) {
    run_ranks(ranks, [&](const Communicator& world) {
      const FourWeights net;
      const DataParallel parallel(world, net, Sgd(net.parameters(), {1}), FourWeights::options());
      parallel.restore(saved);
      EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-18, -6, ranks == 2 ? -3 : 0, 0));
      EXPECT_THAT(net.step(world, parallel, {0, 0, 0, 0}), are(-18, -6, -3, 0));
    });
  }
}

TEST(Dgc, ResumesWithTheSameBitsAndLosesNothingWhenItIsTurnedOff) {
  const auto run_from = [](std::string& state, int steps, const DataParallelOptions& options) {
    return weights_on(3, [&, from = state](const Communicator& world) {
      const FourWeights net;
      const DataParallel parallel(world, net, Adam(net.parameters(), {1}), options);
      if (!from.empty()) parallel.restore(from);
      const auto own = static_cast<float>(world.rank() + 1);
      for (int i = 0; i < steps; ++i)
        net.step(world, parallel, {own, -own, 1, static_cast<float>(parallel.steps_taken())});
      if (std::string bytes = parallel.serialize(); world.rank() == 0) state = std::move(bytes);
      return net.state();
    });
  };
  std::string unbroken;
  std::string broken;
  run_from(unbroken, 6, FourWeights::options());
  run_from(broken, 1, FourWeights::options());
  std::string without = broken;
  EXPECT_TRUE(is_close(run_from(without, 0, {}).at("weights"), Tensor::from<float>({-1, 1, -1, 0}), 1e-6));
  run_from(broken, 5, FourWeights::options());
  EXPECT_EQ(broken, unbroken);
}

TEST(Dgc, LeavesTheNextDataParallelOneStateAndAllThatItHeldBack) {
  run_ranks(2, [](const Communicator& world) {
    const FourWeights net;
    const Momentum optimizer(net.parameters(), {1, 0.5});
    net.step(world, {world, net, optimizer, FourWeights::options()}, {8, world.rank() == 0 ? 4.F : 0.F, 0, 0});
    EXPECT_THAT(net.step(world, {world, net, optimizer, {.sharded_update = false}}, {0, 0, 0, 0}), are(-16, -6, 0, 0));
  });
}

TEST(Dgc, SelectsAsASortDoesAlsoWhenItsSampleMisleads) {
  Generator rng{5};
  for (int trial = 0; trial < 20; ++trial) {
    const Tensor values = rng.uniform({9000}, -50, 50).to(trial % 2 == 0 ? float32 : int64).to(float32);
    const std::span<float> numbers = values.values<float>();
    for (size_t i = 0; trial % 3 == 0 && i < numbers.size(); i += 61) numbers[i] *= 100;
    std::vector<int64_t> expected = arange(9000).to_vector<int64_t>();
    std::ranges::stable_sort(expected, std::greater{}, [&](int64_t i) { return std::abs(numbers[i]); });
    expected.resize(1 + trial * trial * trial);
    std::ranges::sort(expected);
    const SelectLargest op{values, Tensor::empty({std::ssize(expected)}, int64)};
    launch(op);
    EXPECT_EQ(op.positions.to_vector<int64_t>(), expected);
  }
}

TEST(Compression, In16BitsRoundsTheGradientsAndFloat16ScalesThemFirst) {
  for (const DType dtype : {float16, bfloat16}) {
    run_ranks(2, [&](const Communicator& world) {
      const FourWeights net;
      const DataParallel parallel(world, net, Sgd(net.parameters(), {1}), {.compression = {dtype}});
      const std::vector<float> weights = net.step(world, parallel, {0x1p-30F, 0x1.0001p-4F, 0x1.01p-4F, 0});
      EXPECT_THAT(weights, are(-0x1p-29F, -0x1p-3F, dtype == float16 ? -0x1.01p-3F : -0x1p-3F, 0));
    });
  }
}

TEST(Compression, RefusesWhatItCannotDo) {
  const FourWeights net;
  const auto error_with = [&](const DataParallelOptions& options) {
    return error_of([&] { DataParallel(Communicator::alone(), net, Sgd(net.parameters()), options); });
  };
  EXPECT_THAT(error_with({.shards = 2, .compression = {.dgc = DgcOptions{}}}), testing::HasSubstr("cannot use DGC"));
  EXPECT_THAT(error_with({.compression = {int32}}), testing::HasSubstr("not int32"));
  EXPECT_THAT(error_with(FourWeights::options({.sparsity = {1}})), testing::HasSubstr("below 1, not 1"));
}

}  // namespace
}  // namespace paddle_dp::test
