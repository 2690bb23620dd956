#include <gmock/gmock.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST(DataParallel, MatchesAPlainLoopWithAShortLastBatchAccumulationAndClipping) {
  const AdamOptions options{.learning_rate = 0.01, .clipping = {.global_norm = 0.3}};
  const ToyNet plain;
  const AdamW optimizer(plain.parameters(), options);
  const BatchSource batches = DataLoader(Communicator::alone(), toy_data(42), {.global_batch = 8}).epoch(0);
  for (std::vector<Batch> parts = batches(); !parts.empty(); parts = batches()) {
    optimizer.zero_grad();
    toy_loss(plain(parts[0]), parts[0]).backward();
    optimizer.step();
  }
  const auto train = [&](const Communicator& world) {
    const ToyNet net(Generator(2 + world.rank()));  // Only rank 0 starts from the right weights.
    train_epoch({world, net, AdamW(net.parameters(), options), {.bucket_bytes = 64}},
                DataLoader(world, toy_data(42), {.global_batch = 8, .accumulate = 3}).epoch(0),
                [&](const Batch& part) { return toy_loss(net(part), part); });
    return net.state();
  };
  expect_same_on_any_ranks(train, plain.state());
}

TEST(DataParallel, SparseGradientsEndWhereDenseOnesDo) {
  const auto with_gradients = [](bool sparse) {
    return [sparse](const Communicator& world) {
      const ToyNet net(Generator{2}, sparse);
      train_epoch({world, net, Sgd(net.parameters(), {0.1})},
                  DataLoader(world, toy_data(300), {.global_batch = 6}).epoch(0),
                  [&](const Batch& part) { return toy_loss(net(part), part); });
      return net.state();
    };
  };
  expect_same_on_any_ranks(with_gradients(true), weights_on(1, with_gradients(false)), 1e-6);
}

TEST(DataParallel, DropoutIgnoredLabelsAndAGradientPenaltyDoNotDependOnTheRanks) {
  const auto train = [](const Communicator& world) {
    const ToyNet net(Generator{2}, true, 0.5);
    const auto loss_of = [&](const Batch& part) {
      const Variable x = Variable::parameter(part["x"]);
      const Variable logits = net.head(net.dropout(tanh(net.hidden(x))));
      const Loss loss = nn::cross_entropy(logits, part["labels"], {.ignored_label = 1});
      return Loss(loss.sum() + sum(pow(grad(loss.sum(), {x}, {.create_graph = true})[0], 2)), loss.count());
    };
    train_epoch({world, net, Sgd(net.parameters(), {0.1})},
                DataLoader(world, toy_data(50), {.global_batch = 7}).epoch(0), loss_of);
    return net.state();
  };
  expect_same_on_any_ranks(train, weights_on(1, train));
}

// Sample 0 of each batch alone goes through the tied table, sample 3 alone through the head, and nobody uses `spare`.
TEST(DataParallel, ParametersThatOnlySomeRanksUseGetTheGlobalGradient) {
  const auto train = [](const Communicator& world) {
    const ToyNet net;
    const Variable spare = Variable::parameter(Tensor::full({1}, 1));
    const AdamW optimizer(net.parameters(), {0.01});
    optimizer.add_group({spare}, {});
    const auto loss_of = [&](const Batch& part) {
      Variable total = Tensor::zeros({});
      for (int64_t i = 0; i < part.size(); ++i) {
        const int64_t place = part.ids.values<int64_t>()[i] % 4;
        if (place == 0) total = total + sum(tanh(linear(slice(net.features(part), 0, i, 1), net.words.weight)));
        if (place == 3) total = total + sum(tanh(slice(net(part), 0, i, 1)));
      }
      return Loss(total, part.size());
    };
    train_epoch({world, net, optimizer},
                DataLoader(world, toy_data(16), {.global_batch = 4, .shuffle = false}).epoch(0), loss_of);
    EXPECT_EQ(spare.item(), 1);
    return net.state();
  };
  expect_same_on_any_ranks(train, weights_on(1, train));
}

TEST(DataParallel, ARankWhoseDataEndsEarlyKeepsInStep) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()));
    const DataLoader own(Communicator::alone(), toy_data(world.rank() == 0 ? 4 : 20), {.global_batch = 4});
    train_epoch(parallel, own.epoch(0), [&](const Batch& part) { return toy_loss(net(part), part); });
    EXPECT_EQ(parallel.steps_taken(), 5);
  });
}

TEST(DataParallel, OneRankCanVetoAbandonOrStop) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()));
    const NamedTensors before = copy_of(net.state());
    for (Step& step : parallel.steps(DataLoader(world, toy_data(40), {.global_batch = 4}).epoch(0))) {
      if (world.rank() == 1 && parallel.steps_taken() == 0) continue;
      for (const Batch& part : step.parts()) step.backward(toy_loss(net(part), part));
      if (world.rank() == 0 && parallel.steps_taken() == 1) step.veto(), parallel.request_stop();
      EXPECT_FALSE(step.commit().applied);
    }
    EXPECT_TRUE(parallel.was_stopped());
    EXPECT_EQ(parallel.steps_skipped(), 2);
    EXPECT_TRUE(is_close(net.state(), before, 0));
  });
}

TEST(DataParallel, ReducedGradientsAreTheTrueMeanAndFreezingTakesEffect) {
  const Batch whole = DataLoader(Communicator::alone(), toy_data(5), {.global_batch = 5}).epoch(0)()[0];
  const ToyNet plain;
  toy_loss(plain(whole), whole).backward();
  run_ranks(3, [&](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net, AdamW(net.parameters()), {.scaler = LossScaler{}});
    net.hidden.freeze();
    Step step = parallel.open_step(DataLoader(world, toy_data(5), {.global_batch = 5}).epoch(0)());
    for (const Batch& part : step.parts()) step.backward(toy_loss(net(part), part));
    step.reduce_gradients();
    EXPECT_TRUE(is_close(net.head.weight.grad(), plain.head.weight.grad(), 1e-6));
    EXPECT_TRUE(is_close(net.words.weight.grad(), plain.words.weight.grad(), 1e-6));
    EXPECT_TRUE(step.commit().applied);
    EXPECT_TRUE(is_close(net.hidden.state(), plain.hidden.state(), 0));
  });
}

TEST(DataParallel, ASteadyStepAsksTheSystemForNoMemory) {
  const Communicator world = Communicator::alone();
  const ToyNet net;
  const DataParallel parallel(world, net, Adagrad(net.parameters()));
  const DataLoader data(world, toy_data(640), {.global_batch = 16, .shuffle = false});
  const auto epoch = [&] {
    train_epoch(parallel, data.epoch(0), [&](const Batch& part) { return toy_loss(net(part), part); });
    return memory_use(cpu).system_allocations;
  };
  epoch();
  EXPECT_EQ(epoch(), epoch());
}

TEST(DataParallel, RanksWithDifferentModelsGetAnError) {
  run_ranks(2, [](const Communicator& world) {
    Generator rng{1};
    const nn::Linear net(4, 2 + world.rank(), rng);
    EXPECT_THAT(error_of([&] { DataParallel(world, net, Sgd(net.parameters())); }), HasSubstr("broadcast"));
  });
}

}  // namespace
}  // namespace paddle_dp::test
