// Loops as people bring them from PyTorch. Each gives one answer on any ranks, or an error that says why; none hangs.
#include <latch>

#include <gmock/gmock.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

BatchSource two_steps(const Communicator& world, int64_t accumulate = 1) {
  return DataLoader(world, toy_data(14), {.global_batch = 7, .accumulate = accumulate}).epoch(0);
}

bool is_last(const Communicator& world) { return world.rank() == world.size() - 1; }
Loss distance_from_one(const Variable& y) { return Loss((y - 1) * (y - 1)); }

struct Gan {
  explicit Gan(const Communicator& world)
      : forger(world, generator, Sgd(generator.parameters(), {0.1})),
        judge(world, critic, Sgd(critic.parameters(), {0.1}), {.companions = {{"generator", forger}}}) {}

  void train_critic(Step& step) const {
    for (const Batch& part : step.parts()) step.backward(distance_from_one(critic(part["x"])));
    step.commit();
  }

  Generator rng{1};
  nn::Sequential generator{nn::Linear{4, 4, rng}, nn::BatchNorm{4}, nn::Dropout{0.5, rng}};
  nn::Linear critic{4, 1, rng};
  DataParallel forger, judge;
};

TEST(AForwardOutsideTheParts, IsThatOfTheOnlyPart) {
  const auto training = [](bool uses_parts) {
    return [=](const Communicator& world) {
      const Gan gan(world);
      const std::vector<Batch> parts = two_steps(world)();
      Step step = gan.forger.open_step(parts);
      const Batch& part = uses_parts ? *step.parts().begin() : parts.at(0);
      step.backward(distance_from_one(gan.generator(part["x"])));
      step.commit();
      return gan.generator.state();
    };
  };
  expect_same_on_any_ranks(training(false), weights_on(1, training(true)));
}

TEST(AForwardOutsideTheParts, IsRefusedIfItsSamplesAreNotKnown) {
  const Communicator world = Communicator::alone();
  const Gan gan(world);
  const std::vector<Batch> parts = two_steps(world, 2)();
  Step step = gan.judge.open_step(parts);
  EXPECT_THAT(error_of([&] { step.backward(Loss(gan.critic(parts[0]["x"]))); }), HasSubstr("from step.parts()"));
}

TEST(ASecondModelsStep, CanBeVetoedOrDroppedWhileOthersUseTheFirstStepsGraph) {
  for (const bool drops : {false, true}) {
    const Training train = [&](const Communicator& world) {
      const Gan gan(world);
      for (Step& step : gan.judge.steps(two_steps(world))) {
        const Variable fake = gan.generator((*step.parts().begin())["x"]);
        step.backward(distance_from_one(gan.critic(fake.detach())));
        step.commit();
        Step second = gan.forger.open_step(step);
        const bool gives_up = is_last(world) && gan.forger.steps_taken() == 0;
        if (gives_up && drops) continue;
        gives_up ? second.veto() : second.backward(distance_from_one(gan.critic(fake)));
        second.commit();
      }
      EXPECT_EQ(gan.forger.steps_taken(), 2);
      EXPECT_EQ(gan.forger.steps_skipped(), 1);
      return gan.generator.state();
    };
    expect_same_on_any_ranks(train, weights_on(1, train));
  }
}

TEST(ASecondModelsStep, ThatOneRankDoesNotOpenIsAnError) {
  run_ranks(3, [](const Communicator& world) {
    const Gan gan(world);
    const auto train = [&] {
      for (Step& step : gan.judge.steps(two_steps(world))) {
        if (is_last(world)) continue;
        gan.train_critic(step);
        gan.forger.open_step(step).commit();
      }
    };
    EXPECT_THAT(error_of(train), HasSubstr("opening the steps of different models"));
  });
}

TEST(ASecondModel, NeedsTheSameSampleGroups) {
  const Communicator world = Communicator::alone();
  const ToyNet first;
  const ToyNet second;
  const DataParallel ordinary(world, first, Sgd(first.parameters()));
  const auto as_leader = [&] {
    return DataParallel(world, second, Sgd(second.parameters()), {.shards = 2, .companions = {{"first", ordinary}}});
  };
  EXPECT_THAT(error_of(as_leader), HasSubstr("one has 2 and another 0"));
  const DataParallel reproducible(world, second, Sgd(second.parameters()), {.shards = 2});
  for (Step& step : reproducible.steps(two_steps(world)))
    EXPECT_THAT(error_of([&] { ordinary.open_step(step); }), HasSubstr("one has 0 and another 2"));
}

TEST(ASecondModel, IsInThePlanAndSharesNoTrainedParameter) {
  const Communicator world = Communicator::alone();
  const Gan gan(world);
  EXPECT_THAT(gan.judge.plan(), HasSubstr("The companion 'generator'. " + gan.forger.plan()));
  EXPECT_THAT(error_of([&] { DataParallel(world, gan.critic, Sgd({gan.critic.bias})); }),
              HasSubstr("another DataParallel trains bias"));
}

TEST(AnExceptionInAStep, EndsTheOtherRanksWaitThoughItsRankLivesOn) {
  std::latch all_know{2};
  run_ranks(2, [&](const Communicator& world) {
    const Gan gan(world);
    const auto train = [&] {
      for (Step& step : gan.judge.steps(two_steps(world))) {
        if (is_last(world)) throw InvalidArgument("a bad sample");
        gan.train_critic(step);
      }
    };
    EXPECT_THAT(error_of(train), HasSubstr(is_last(world) ? "a bad sample" : "an exception ended its step"));
    all_know.arrive_and_wait();
  });
}

TEST(AnOptimizerSteppedByHand, TakesNoGradientOfOneRanksSamples) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net.head, Sgd(net.head.parameters()));
    const Sgd dense({net.hidden.bias});
    const Sgd sparse({net.words.weight});
    train_epoch(parallel, two_steps(world), [&](const Batch& part) { return toy_loss(net(part), part); });
    for (const Sgd& optimizer : {dense, sparse})
      EXPECT_THAT(error_of([&] { optimizer.step(); }), HasSubstr("covers only this process's samples"));

    all_reduce(world, net.hidden.bias.grad());
    EXPECT_TRUE(dense.step().applied);
    sparse.zero_grad();
    sum(net.words(arange(2))).backward();
    EXPECT_TRUE(sparse.step().applied);
  });
}

}  // namespace
}  // namespace paddle_dp::test
