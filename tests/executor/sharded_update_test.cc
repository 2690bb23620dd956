#include <gmock/gmock.h>

#include "executor/state/shipping.h"
#include "executor/sync/row_owners.h"
#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

// Its layers are wide enough for several ranks to have a slice of each, and declared against the order of their use.
struct WideNet : nn::Module {
  explicit WideNet(Generator rng = Generator{3})
      : head(add_module("head", nn::Linear{90, 3, rng})),
        hidden(add_module("hidden", nn::Linear{4, 90, rng})),
        words(add_module("words", nn::Embedding{23, 90, rng, {.deviation = 0.1}})) {}

  Loss loss(const Batch& batch) const {
    return toy_loss(head(tanh(hidden(batch["x"]) + sum(words(batch["words"]), {1}))), batch);
  }
  void train(const Communicator& world, const DataParallel& parallel, int64_t epoch) const {
    train_epoch(parallel, DataLoader(world, toy_data(40), {.global_batch = 7}).epoch(epoch),
                [&](const Batch& part) { return loss(part); });
  }

  nn::Linear head, hidden;
  nn::Embedding words;
};

Optimizer lazy_adam(const nn::Module& net) {
  return Adam(net.parameters(), {.learning_rate = 0.01, .clipping = {0.5, 0.3}, .lazy = true});
}

// Between hosts, the sums start during backward.
void expect_same_on_two_hosts(const Training& train, const NamedTensors& expected) {
  run_ranks_on(
      {0, 1, 1}, [&](const Communicator& world) { EXPECT_TRUE(is_close(train(world), expected, 1e-5)); },
      [](int) { return JobContext{.engine = open_gloo("127.0.0.1")}; });
}

int64_t elements_of_state(const Optimizer& optimizer) {
  int64_t elements = 0;
  for (const Variable& parameter : optimizer.parameters()) {
    for (const Tensor& state : optimizer.state_of(parameter).tensors) elements += state.numel();
  }
  return elements;
}

TEST(ShardedUpdate, GivesOneRanksWeightsThroughFreezingAndThawing) {
  const auto train = [](const Communicator& world) {
    const WideNet net;
    const DataParallel parallel(world, net, lazy_adam(net), {.scaler = LossScaler{}, .bucket_bytes = 1200});
    net.train(world, parallel, 0);
    net.head.freeze();
    net.words.freeze();
    net.train(world, parallel, 1);
    for (const Variable& parameter : net.parameters()) parameter.set_requires_grad(true);
    net.train(world, parallel, 2);
    return net.state();
  };
  const NamedTensors expected = weights_on(1, train);
  expect_same_on_any_ranks(train, expected);
  expect_same_on_two_hosts(train, expected);
}

TEST(ShardedUpdate, KeepsEachElementsStateOnOneRank) {
  for (const bool sharded : {true, false}) {
    run_ranks(3, [&](const Communicator& world) {
      const WideNet net;
      const Optimizer optimizer = lazy_adam(net);
      net.train(world, {world, net, optimizer, {.sharded_update = sharded}}, 0);
      const int64_t whole = 2 * (91 * 3 + 5 * 90 + 23 * 90);
      const std::vector<int64_t> held =
          all_gather(world, Tensor::from<int64_t>({elements_of_state(optimizer)})).to_vector<int64_t>();
      EXPECT_EQ(held[0] + held[1] + held[2], sharded ? whole : 3 * whole);
      EXPECT_LE(std::ranges::max(held), sharded ? whole * 2 / 5 : whole);
      EXPECT_EQ(error_of([&] { optimizer.step(); }).find("sharded_update") != std::string::npos, sharded);
    });
  }
}

TEST(ShardedUpdate, AppliesEditedGradientsAndPassesItsStateToTheNextDataParallel) {
  const auto train = [](const Communicator& world) {
    const WideNet net;
    const Optimizer optimizer = Adagrad(net.parameters(), {.learning_rate = 0.05, .clipping = {0.2}});
    {
      const DataParallel parallel(world, net, optimizer);
      for (Step& step : parallel.steps(DataLoader(world, toy_data(20), {.global_batch = 5}).epoch(0))) {
        for (const Batch& part : step.parts()) step.backward(net.loss(part));
        step.reduce_gradients();
        const Variable& edited = parallel.steps_taken() % 2 == 0 ? net.words.weight : net.hidden.weight;
        edited.set_gradient((Variable(edited.grad()) + 0.01).value());
        step.commit();
      }
    }
    net.train(world, {world, net, optimizer, {.sharded_update = false}}, 1);
    return net.state();
  };
  expect_same_on_any_ranks(train, weights_on(1, train));
}

// By turns the table is scored once, twice, beside a lookup, and as a dense matrix too. Some ranks look at its
// gradient.
TEST(ShardedUpdate, SumsFactoredRowsWithAnyOtherGradientOfTheTable) {
  const auto train = [](const Communicator& world) {
    const WideNet net;
    const DataParallel parallel(world, net, Adagrad(net.parameters(), {.learning_rate = 0.01, .epsilon = 0.1}));
    int ready = 0;
    if (world.rank() == 2) net.words.weight.on_gradient_ready([&] { ++ready; });
    for (Step& step : parallel.steps(DataLoader(world, toy_data(48), {.global_batch = 4}).epoch(0))) {
      const int64_t turn = parallel.steps_taken() % 4;
      for (const Batch& part : step.parts()) {
        const Variable x = net.hidden(part["x"]);
        Variable total = sum(tanh(embedding_dot(net.words.weight, part["words"], x)));
        if (turn == 1) total = total + sum(embedding_dot(net.words.weight, part["words"], tanh(x)));
        if (turn == 2) total = total + sum(net.words(part["words"]));
        if (turn == 3 && part.size() > 0) total = total + sum(tanh(linear(x, net.words.weight)));
        step.backward({total, part.size()});
        EXPECT_TRUE(world.rank() != 1 || net.words.weight.grad());
      }
      step.commit();
    }
    EXPECT_EQ(ready, world.rank() == 2 ? 12 : 0);
    return net.state();
  };
  expect_same_on_any_ranks(train, weights_on(1, train));
}

TEST(ShardedUpdate, MovesStateWhileOnlySomeRanksHaveStartedTheirSums) {
  const auto train = [](const Communicator& world) {
    const WideNet net;
    const Optimizer optimizer = Adagrad(net.parameters(), {.epsilon = 0.1});
    const DataParallel parallel(world, net, optimizer);
    net.train(world, parallel, 0);
    optimizer.add_group({net.words.weight}, {.weight_decay = 0.1});
    Step step = parallel.open_step(DataLoader(world, toy_data(1), {.global_batch = 1}).epoch(0)());
    for (const Batch& part : step.parts()) {
      if (part.size() > 0) step.backward(net.loss(part));
    }
    step.commit();
    return net.state();
  };
  expect_same_on_two_hosts(train, weights_on(1, train));
}

TEST(ShardedUpdate, LeavesTwoParametersInOnePlaceUncut) {
  run_ranks(2, [](const Communicator& world) {
    const Tensor values = Tensor::zeros({200});
    const Variable all = Variable::parameter(values);
    const Variable first = Variable::parameter(values.slice(0, 0, 1));
    const DataParallel parallel(world, nn::Module(), Sgd({all, first}, {1}));
    EXPECT_THAT(parallel.plan(), testing::HasSubstr("replicated (it shares memory"));
    Step step = parallel.open_step({Batch{.ids = arange(1)}});
    step.backward({sum(all) + 2 * sum(first), 1});
    step.commit();
    EXPECT_EQ(values.to_vector<float>()[0], -3);
  });
}

TEST(ShardedUpdate, DoesNotHideWeightsThatOneRankHasEdited) {
  run_ranks(2, [](const Communicator& world) {
    const WideNet net;
    const DataParallel parallel(world, net, lazy_adam(net));
    net.head.bias.value().fill(0);
    net.train(world, parallel, 0);
    if (world.rank() == 1) net.hidden.bias.value().fill(1);
    EXPECT_THAT(error_of([&] { net.train(world, parallel, 1); }),
                testing::HasSubstr("step 7: the replicas have diverged: hidden.bias on rank 1"));
  });
}

TEST(Reslicing, TurnsAnySlicesIntoAnyOthersInRounds) {
  const Tensor table = Generator{1}.uniform({70'001, 17}, -1, 1);
  run_ranks(3, [&](const Communicator& world) {
    const std::array<int64_t, 4> cuts{0, 5, 900'001, table.numel()};
    const TensorSlice elements = TensorSlice::elements(cuts[world.rank()], cuts[world.rank() + 1] - cuts[world.rank()]);
    const TensorSlice rows = own_rows(world, table.size(0));
    for (const TensorSlice& from : {elements, rows, TensorSlice{}}) {
      for (const TensorSlice& to :
           {elements, rows, TensorSlice{}, TensorSlice::rows(world.rank(), 9000, 4), TensorSlice::elements(20, 3)})
        EXPECT_TRUE(is_close(reslice(world, table.shape(), {from, from.of(table).clone()}, to, cpu), to.of(table), 0));
    }
  });
}

TEST(SerialisedState, GoesOnWithTheSameBitsOrOnOtherRanks) {
  std::vector<std::string> bytes(3);
  const NamedTensors unbroken = weights_on(3, [&](const Communicator& world) {
    const WideNet net;
    const DataParallel parallel(world, net, lazy_adam(net));
    net.train(world, parallel, 0);
    bytes[world.rank()] = parallel.serialize();
    net.train(world, parallel, 1);
    return net.state();
  });
  EXPECT_THAT(bytes, testing::Each(bytes[0]));
  // The buckets follow the first backward, and not the order of the parameters.
  EXPECT_THAT(bytes[0], testing::HasSubstr("\x52\x0bhead.weight\x52\x09head.bias\x52\x0dhidden.weight"));
  const auto go_on = [&](const Communicator& world) {
    const WideNet net(Generator{9});
    const DataParallel parallel(world, net, lazy_adam(net));
    for (const std::string& damaged : {bytes[0].substr(1), bytes[0].substr(0, 3), std::string()})
      EXPECT_THAT(error_of([&] { parallel.restore(damaged); }), testing::HasSubstr("does not match its checksum"));
    parallel.restore(bytes[0]);
    net.train(world, parallel, parallel.position().epoch);
    return net.state();
  };
  EXPECT_TRUE(is_close(weights_on(3, go_on), unbroken, 0));
  expect_same_on_any_ranks(go_on, unbroken);
}

}  // namespace
}  // namespace paddle_dp::test
