#include <gmock/gmock.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// The loss is shrunk until its gradients fall below float16's smallest number, and the rate makes up for that.
double accuracy_with_tiny_gradients(const DataParallelOptions& options) {
  double accuracy = 0;
  run_ranks(2, [&](const Communicator& world) {
    constexpr double shrink = 1e-7;
    const ToyNet net;
    const auto tiny_loss = [](const Variable& logits, const Batch& batch) {
      return Loss(toy_loss(logits, batch).sum() * shrink, batch.size());
    };
    const Trainer trainer(world, net, Sgd(net.parameters(), {0.5 / shrink}),
                          {net, tiny_loss, {std::make_shared<Accuracy>()}}, {.autocast = float16, .parallel = options});
    const DataLoader data(world, toy_data(320), {.global_batch = 32});
    trainer.fit(data, {.epochs = 5});
    const Scores scores = trainer.evaluate(data.epoch(0));
    if (world.rank() == 0) accuracy = scores.at("accuracy");
  });
  return accuracy;
}

TEST(LossScaling, UnderflowingGradientsLearnOnlyWithTheScaler) {
  EXPECT_LT(accuracy_with_tiny_gradients({}), 0.6);
  EXPECT_GT(accuracy_with_tiny_gradients({.scaler = LossScaler{}}), 0.9);
}

TEST(LossScaling, AnOverflowOnOneRankMakesAllSkipThatStep) {
  run_ranks(3, [](const Communicator& world) {
    const ToyNet net;
    const Adam optimizer(net.parameters());
    const DataParallel parallel(world, net, optimizer, {.scaler = LossScaler({.initial_scale = 1024})});
    std::vector<bool> applied;
    for (Step& step : parallel.steps(DataLoader(world, toy_data(18), {.global_batch = 6}).epoch(0))) {
      const NamedTensors before = copy_of(net.state());
      const double boost = world.rank() == 2 && applied.size() == 1 ? 1e6 : 1;
      for (const Batch& part : step.parts()) {
        const Autocast half{float16};
        step.backward({toy_loss(net(part), part).sum() * boost, part.size()});
      }
      applied.push_back(step.commit().applied);
      EXPECT_EQ(static_cast<bool>(is_close(net.state(), before, 0)), !applied.back());
    }
    EXPECT_THAT(applied, testing::ElementsAre(true, false, true));
    EXPECT_EQ(optimizer.steps(), 2);
    EXPECT_EQ(parallel.loss_scale(), 512);
  });
}

TEST(LossScaling, TheScaleMovesBetweenItsFloorAndCeiling) {
  LossScaler scaler({.initial_scale = 4, .growth_interval = 2, .min_scale = 2, .max_scale = 8});
  std::vector<double> scales;
  for (const bool overflowed : {false, false, false, false, false, true, false, true, true}) {
    scaler.update(overflowed);
    scales.push_back(scaler.scale());
  }
  EXPECT_THAT(scales, testing::ElementsAre(4, 8, 8, 8, 8, 4, 4, 2, 2));
}

TEST(LossScaling, WorksWithoutDataParallel) {
  const Variable weight = Variable::parameter(Tensor::full({1}, 3));
  LossScaler scaler;
  scaler.scaled(Loss(weight * weight)).backward();
  EXPECT_TRUE(scaler.step(Sgd({weight}, {0.5})).applied);
  EXPECT_EQ(weight.item(), 0);
}

TEST(LossScaling, ALossThatNoScaleCanMendNamesTheRankAndTheParameter) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const auto poisoned = [&](const Variable& logits, const Batch& batch) {
      return Loss(toy_loss(logits, batch).sum() + sum(net.head.bias) * (world.rank() == 1 ? NAN : 0), batch.size());
    };
    const Trainer trainer(world, net, Sgd(net.parameters()), {net, poisoned},
                          {.parallel = {LossScaler({.initial_scale = 2})}});
    EXPECT_THAT(
        error_of([&] { trainer.fit(DataLoader(world, toy_data(100), {.global_batch = 4})); }),
        testing::HasSubstr("on rank 1, where the loss was NaN, and the first bad gradient was that of head.bias"));
  });
}

TEST(LossScaling, BackingOffIsNoDivergenceButAScaleStuckAtItsFloorIs) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const auto steep = [&](const Variable& logits, const Batch& batch) {  // The root of 0 has an infinite slope.
      return Loss(toy_loss(logits, batch).sum() + sum(sqrt(net.head.bias * 0 + (1 - world.rank()))), batch.size());
    };
    const Trainer trainer(world, net, Sgd(net.parameters()), {net, steep},
                          {.parallel = {LossScaler({.initial_scale = 1024})}});
    const DataLoader data(world, toy_data(200), {.global_batch = 4});
    trainer.fit(data, {.steps = 10});
    EXPECT_EQ(trainer.parallel().loss_scale(), 1);
    EXPECT_THAT(error_of([&] { trainer.fit(data, {.epochs = 9}); }),
                testing::HasSubstr("steps 11 to 26 were not finite. It began on rank 1, where the loss was finite"));
  });
}

}  // namespace
}  // namespace paddle_dp::test
