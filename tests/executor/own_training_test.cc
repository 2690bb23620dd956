// What programs do in a step besides one backward of one loss: other models, penalties, vetoes, buffers, collectives.
#include <gmock/gmock.h>
#include <paddle_dp/differentiable.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

BatchSource some_steps(const Communicator& world, int64_t accumulate = 1) {
  return DataLoader(world, toy_data(23), {.global_batch = 7, .accumulate = accumulate}).epoch(0);
}

void expect_one_answer(const Training& train) { expect_same_on_any_ranks(train, weights_on(1, train)); }

TEST(LossTerms, AreReportedEachWithItsOwnCountAlsoIfSomeRanksLackOne) {
  for (const int parts : {1, 2}) {
    run_ranks(3, [&](const Communicator& world) {
      const Variable w = Variable::parameter(Tensor::full({}, 1));
      const DataParallel parallel(world, nn::Module(), Sgd({w}, {1}));
      Step step = parallel.open_step(std::vector(parts, Batch{.ids = arange(1)}));
      for ([[maybe_unused]] const Batch& part : step.parts()) {
        if (world.rank() == 2) continue;
        std::vector<LossTerm> terms{{"tokens", {w * (world.rank() == 0 ? 2 : 10), world.rank() == 0 ? 1 : 3}},
                                    {"nothing", {w * 0, 0}}};
        if (world.rank() == 1) terms.push_back({"penalty", {w * w, 1}, 0.25});
        step.backward(terms);
      }
      const StepResult result = step.commit();
      EXPECT_EQ(result.terms.at("tokens").count, 4 * parts);
      EXPECT_EQ(result.terms.at("tokens").value(), 3);
      EXPECT_EQ(result.terms.at("penalty").value(), 1);
      EXPECT_EQ(result.loss.value(), 3.25);
      EXPECT_NEAR(w.item(), 1 - 3.5, 1e-6);
    });
  }
}

TEST(StrayGradients, AreRefusedUnlessTheyAreDroppedOrFollowTheReduction) {
  const Communicator world = Communicator::alone();
  const Variable w = Variable::parameter(Tensor::full({}, 1));
  const Sgd optimizer({w}, {1});
  const DataParallel parallel(world, nn::Module(), optimizer);
  const std::vector<Batch> batch{{.ids = arange(1)}};
  (w * 5).backward();
  EXPECT_THAT(error_of([&] { parallel.open_step(batch); }), HasSubstr("#0 has a gradient that has not come through"));
  optimizer.zero_grad();
  {
    Step step = parallel.open_step(batch);
    (w * 5).backward();
    EXPECT_THAT(error_of([&] { step.backward({w * 2, 1}); }), HasSubstr("has not come through step.backward"));
  }
  Step step = parallel.open_step(batch);
  (w * 5).backward();
  optimizer.zero_grad();
  step.backward({w * 2, 1});
  EXPECT_THAT(error_of([&] { (w * 5).backward(); }), HasSubstr("as another loss term"));
  EXPECT_THAT(error_of([&] { optimizer.zero_grad(); }), HasSubstr("cannot be changed after step.backward"));
  EXPECT_THAT(error_of([&] { optimizer.step(); }), HasSubstr("delete this call"));
  step.reduce_gradients();
  (w * 3).backward();
  step.commit();
  EXPECT_EQ(w.item(), -4);
}

TEST(AParameterOutsideTheOptimizers, GetsOneStepsTrueGradient) {
  for (const int groups : {0, 3}) {
    expect_one_answer([&](const Communicator& world) {
      const ToyNet net;
      const DataParallel parallel(world, net, Sgd(net.head.parameters(), {0.1}), {.shards = groups});
      const Sgd by_hand({net.words.weight, net.hidden.weight, net.hidden.bias}, {0.1});
      for (Step& step : parallel.steps(some_steps(world))) {
        for (const Batch& part : step.parts()) step.backward(toy_loss(net(part), part));
        if (parallel.steps_taken() % 2 == 0) step.reduce_gradients();
        step.commit();
        EXPECT_LE(std::get<SelectedRows>(net.words.weight.gradient()).rows.numel(), 14);
        by_hand.step();
      }
      return net.state();
    });
  }
}

TEST(AParameterOutsideTheOptimizers, TakesNoStrayGradientEither) {
  const ToyNet net;
  const DataParallel parallel(Communicator::alone(), net, Sgd(net.head.parameters()));
  Step step = parallel.open_step({{.ids = arange(1)}});
  step.backward({sum(net.head.bias), 1});
  EXPECT_THAT(error_of([&] { sum(net.hidden.bias).backward(); }), HasSubstr("as another loss term"));
}

TEST(AnotherModel, HasItsBatchNormSynchronisedAndGetsNoGradient) {
  for (const int groups : {0, 2}) {
    expect_one_answer([&](const Communicator& world) {
      Generator rng{1};
      const nn::Sequential teacher{nn::Linear{4, 4, rng}, nn::BatchNorm{4}};
      const nn::Linear student{4, 3, rng};
      const DataParallel other(world, teacher, Sgd(teacher.parameters()));
      train_epoch({world, student, Sgd(student.parameters(), {0.5}), {.shards = groups}}, some_steps(world),
                  [&](const Batch& part) { return toy_loss(student(teacher(part["x"])), part); });
      EXPECT_FALSE(teacher.parameters()[0].grad());
      return nn::Sequential{teacher, student}.state();
    });
  }
}

// Each rank's loss needs the rows of all, through every kind of collective, and a batch norm.
Loss crossing_loss(const Communicator& world, const nn::Sequential& net, const Batch& part) {
  const Variable own = net(part["x"]);
  const Variable all = differentiable::all_gather(world, own);
  const Variable spread = differentiable::all_reduce(world, sum(own * own, {0}));
  const Variable moved = differentiable::all_reduce(world, sum(tanh(differentiable::all_to_all(world, own)), {0}));
  return nn::cross_entropy(linear(own / sqrt(spread) + moved * 0.1, all),
                           differentiable::gathered_positions(world, own));
}

nn::Sequential normed_encoder() {
  Generator rng{1};
  return {nn::Linear{4, 5, rng}, nn::Tanh{}, nn::BatchNorm{5}};
}

TEST(DifferentiableCollectives, GiveOneRanksGradientsWithUnevenAndEmptyParts) {
  expect_one_answer([](const Communicator& world) {
    const nn::Sequential net = normed_encoder();
    train_epoch({world, net, Sgd(net.parameters(), {0.3})}, some_steps(world, 2),
                [&](const Batch& part) { return crossing_loss(world, net, part); });
    return net.state();
  });
}

TEST(DifferentiableCollectives, AreRefusedInAReproducibleStep) {
  const Communicator world = Communicator::alone();
  const nn::Sequential net = normed_encoder();
  const auto train = [&] {
    train_epoch({world, net, Sgd(net.parameters()), {.shards = 2}}, some_steps(world),
                [&](const Batch& part) { return crossing_loss(world, net, part); });
  };
  EXPECT_THAT(error_of(train), HasSubstr("computes each sample group alone"));
}

TEST(AVeto, WorksWhereverItComesAndNamesItsRank) {
  enum class When : uint8_t { first, first_but_goes_on, after_forward, after_one_part, after_backward, after_reducing };
  for (const When when : {When::first, When::first_but_goes_on, When::after_forward, When::after_one_part,
                          When::after_backward, When::after_reducing}) {
    run_ranks(3, [&](const Communicator& world) {
      const nn::Sequential net = normed_encoder();
      const DataParallel parallel(world, net, Adam(net.parameters()));
      Step step = parallel.open_step(some_steps(world, 2)());
      const auto vetoes = [&](When now) {
        if (world.rank() == 1 && now == when) step.veto();
        return world.rank() == 1 && now == when;
      };
      [&] {
        vetoes(When::first_but_goes_on);
        if (vetoes(When::first)) return;
        for (const Batch& part : step.parts()) {
          const Loss loss = crossing_loss(world, net, part);
          if (vetoes(When::after_forward)) return;
          step.backward(loss);
          if (vetoes(When::after_one_part)) return;
        }
        if (vetoes(When::after_backward)) return;
        step.reduce_gradients();
        EXPECT_TRUE(net.parameters()[0].grad());
        vetoes(When::after_reducing);
      }();
      const StepResult result = step.commit();
      EXPECT_FALSE(result.applied);
      EXPECT_EQ(result.vetoed_by, 1);
      EXPECT_TRUE(is_close(net.state(), normed_encoder().state(), 0));
      train_epoch(parallel, some_steps(world), [&](const Batch& part) { return crossing_loss(world, net, part); });
      EXPECT_EQ(parallel.steps_skipped(), 1);
    });
  }
}

struct Watcher : nn::Module {
  Variable scale = add_parameter("scale", Tensor::full({}, 1));
  Variable seen = add_buffer("seen", Tensor::zeros({}, int64), nn::BufferMerge::sum);
  Variable centre = add_buffer("centre", Tensor::zeros({4}), nn::BufferMerge::mean);
  Variable largest = add_buffer("largest", Tensor::full({}, -9), nn::BufferMerge::max);
  Variable constant = add_buffer("constant", Tensor::zeros({2}));

  Loss operator()(const Tensor& x) const {
    if (x.size(0) > 0) {
      seen.value().fill(seen.item() + static_cast<double>(x.size(0)));
      centre.value().copy_from((centre * 0.5 + mean(x, {0}) * 0.5).value());
      largest.value().copy_from(maximum(largest, max(x)).value());
    }
    return Loss(pow(x * scale, 2));
  }
};

TEST(Buffers, AreMergedAsTheyAskAndPutBackAfterASkippedStep) {
  for (const int groups : {0, 3}) {
    const auto train = [&](const Communicator& world) {
      const Watcher net;
      const DataParallel parallel(world, net, Sgd(net.parameters(), {0.1}), {.shards = groups, .compare_every = 1});
      for (Step& step : parallel.steps(some_steps(world))) {
        for (const Batch& part : step.parts()) step.backward(net(part["x"]));
        if (parallel.steps_taken() == 1 && world.rank() == 0) step.veto();
        step.commit();
      }
      EXPECT_EQ(net.seen.item(), 23 - 7);
      return net.state();
    };
    expect_same_on_any_ranks(train, weights_on(1, train), groups > 0 ? 0 : 1e-5);
  }
}

TEST(Buffers, OfAnotherModelAreMergedOrRefused) {
  run_ranks(3, [](const Communicator& world) {
    const Watcher watcher;
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()));
    const auto train = [&] {
      train_epoch(parallel, some_steps(world), [&](const Batch& part) { return watcher(part["x"]); });
    };
    {
      const DataParallel other(world, watcher, Sgd(watcher.parameters()));
      train();
      EXPECT_EQ(watcher.seen.item(), 23);
      watcher.seen.value().fill(world.rank());
      EXPECT_THAT(error_of([&] { other.save_checkpoint(); }), HasSubstr("diverged: seen on rank 1"));
      EXPECT_THAT(error_of([&] { other.open_step({}); }), HasSubstr("diverged: seen on rank 1"));
    }
    Step step = parallel.open_step({});
    watcher(Tensor::zeros({1, 4}));
    EXPECT_THAT(error_of([&] { step.commit(); }), HasSubstr("nothing would merge it"));
  });
}

TEST(Buffers, ThatDifferAreNamedButAnUnsynchronisedBatchNormsAreAveraged) {
  run_ranks(2, [](const Communicator& world) {
    const Watcher watcher;
    const nn::BatchNorm norm(4, {.synchronised = false});
    train_epoch({world, norm, Sgd(norm.parameters()), {.compare_every = 1}}, some_steps(world),
                [&](const Batch& part) { return Loss(tanh(norm(part["x"]))); });
    const Tensor means = all_gather(world, norm.running_mean.value());
    EXPECT_TRUE(is_close(means.slice(0, 0, 4), means.slice(0, 4, 4), 0));
    EXPECT_GT(sum(abs(means)).item(), 0);

    const DataParallel parallel(world, watcher, Sgd(watcher.parameters()));
    if (world.rank() == 1) watcher.constant.value().fill(1);
    EXPECT_THAT(error_of([&] { parallel.open_step({}).commit(); }), HasSubstr("diverged: constant on rank 1"));
  });
}

TEST(Dropout, OfTimeMajorPackedAndSharedInputDoesNotDependOnTheRanks) {
  expect_one_answer([](const Communicator& world) {
    Generator rng{1};
    const nn::Linear net{4, 6, rng};
    const nn::Dropout dropout{0.5, rng};
    train_epoch({world, net, Sgd(net.parameters(), {0.5})}, some_steps(world), [&](const Batch& part) {
      const Variable x = linear(part["x"], dropout(net.weight, {.axis = std::nullopt}));
      std::vector<int64_t> offsets{0};
      std::vector<int64_t> owners;
      for (int64_t sample = 0; sample < part.size(); ++sample) {
        owners.insert(owners.end(), part.ids.values<int64_t>()[sample] % 3, sample);
        offsets.push_back(std::ssize(owners));
      }
      const Variable packed = dropout(embedding(x, Tensor::from(owners)), {.offsets = Tensor::from(offsets)});
      const Variable by_time = dropout(stack({x, x * 2, x * 3, x * 4}, 0), {.axis = 1});
      const Variable flat = dropout(reshape(x, {part.size() * 2, 3}), {.entries = 2});
      return Loss(sum(tanh(packed)) + sum(tanh(by_time)) + sum(tanh(flat)), part.size());
    });
    return net.state();
  });
}

TEST(Dropout, DrawsNewMasksInASecondModelsStepOnTheSameSamples) {
  const Communicator world = Communicator::alone();
  const ToyNet first(Generator{2}, true, 0.5);
  const ToyNet second;
  const auto mask_in = [&](Step& step) {
    const Tensor mask = first.dropout(Tensor::full({(*step.parts().begin()).size(), 9}, 1)).value();
    step.commit();
    return mask.to_vector<float>();
  };
  Step step = DataParallel(world, first, Sgd(first.parameters())).open_step(some_steps(world)());
  const std::vector<float> mask = mask_in(step);
  Step other = DataParallel(world, second, Sgd(second.parameters())).open_step(step);
  EXPECT_NE(mask_in(other), mask);
}

TEST(Dropout, DoesNotGuessWhereTheSamplesLie) {
  const Communicator world = Communicator::alone();
  const ToyNet net(Generator{2}, true, 0.5);
  const auto train = [&] {
    train_epoch({world, net, Sgd(net.parameters())}, some_steps(world), [&](const Batch& part) {
      return Loss(net.dropout(Tensor::zeros({2 * part.size(), part.size()})));
    });
  };
  EXPECT_THAT(error_of(train), HasSubstr("give the layer a SampleLayout"));
}

TEST(Evaluation, LeavesEachModulesModeAsItWas) {
  const Communicator world = Communicator::alone();
  const ToyNet net;
  net.dropout.eval();
  evaluate(world, net, {net, toy_loss}, some_steps(world));
  predict(world, net, {net, toy_loss}, some_steps(world), [](const Tensor&, const Tensor&) {});
  EXPECT_TRUE(net.is_training() && net.head.is_training() && !net.dropout.is_training());
}

}  // namespace
}  // namespace paddle_dp::test
