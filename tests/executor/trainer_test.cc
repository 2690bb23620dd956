#include <gmock/gmock.h>
#include <paddle_dp/weight_average.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

std::vector<int64_t> order_of_epoch(int ranks, const DataLoaderOptions& options, int64_t epoch) {
  std::vector<int64_t> order;
  run_ranks(ranks, [&](const Communicator& world) {
    const BatchSource source = DataLoader(world, toy_data(23), options).epoch(epoch);
    for (std::vector<Batch> parts = source(); !parts.empty(); parts = source()) {
      for (const Batch& part : parts) {
        const std::vector<int64_t> ids = all_gather(world, part.ids).to_vector<int64_t>();
        if (world.rank() == 0) order.insert(order.end(), ids.begin(), ids.end());
      }
    }
  });
  return order;
}

TEST(DataLoader, TheOrderDependsOnTheSeedAndEpochOnly) {
  const std::vector<int64_t> order = order_of_epoch(1, {.global_batch = 5}, 0);
  EXPECT_THAT(order, testing::UnorderedElementsAreArray(arange(23).to_vector<int64_t>()));
  EXPECT_EQ(order_of_epoch(4, {.global_batch = 5, .accumulate = 2, .prefetch = 2}, 0), order);
  EXPECT_NE(order_of_epoch(1, {.global_batch = 5}, 1), order);
  EXPECT_NE(order_of_epoch(1, {.global_batch = 5, .seed = 1}, 0), order);
  EXPECT_EQ(order_of_epoch(2, {.global_batch = 5, .shuffle = false, .discard_remainder = true}, 0),
            arange(20).to_vector<int64_t>());
}

TEST(Trainer, EvaluatesAndPredictsEachSampleOnceInOrder) {
  const Batch whole =
      DataLoader(Communicator::alone(), toy_data(11), {.global_batch = 11, .shuffle = false}).epoch(0)()[0];
  const Variable logits = ToyNet()(whole);
  run_ranks(3, [&](const Communicator& world) {
    const ToyNet net(Generator{2}, true, 0.5);
    const Trainer trainer(world, net, Sgd(net.parameters()), {net, toy_loss, {std::make_shared<Accuracy>()}});
    const DataLoader data(world, toy_data(11), {.global_batch = 5, .accumulate = 2, .shuffle = false});
    const Scores scores = trainer.evaluate(data.epoch(0));
    EXPECT_EQ(scores.at("evaluated"), 11);
    EXPECT_NEAR(scores.at("loss"), toy_loss(logits.detach(), whole).item(), 1e-6);
    EXPECT_EQ(scores.at("accuracy"), accuracy(logits.detach(), whole["labels"]).value());
    std::vector<Variable> outputs;
    trainer.predict(data.epoch(0), [&](const Tensor& /*ids*/, const Tensor& rows) { outputs.emplace_back(rows); });
    EXPECT_TRUE(is_close(concat(outputs, 0).value(), logits.value(), 1e-6));
    EXPECT_TRUE(net.is_training());
  });
}

TEST(Trainer, StopsEarlyAndRestoresTheBestModel) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    std::vector<double> losses;
    const Callback notes{
        .after_epoch = [&](const Trainer&, const Scores& scores) { losses.push_back(scores.at("loss")); }};
    const Trainer trainer(world, net, Adam(net.parameters(), {0.1}), {net, toy_loss},
                          {.callbacks = {notes, early_stopping({"loss"}, 2), restore_best_model({"loss"})}});
    const DataLoader validation(world, toy_data(50, 9), {.global_batch = 25});
    trainer.fit(DataLoader(world, toy_data(8), {.global_batch = 4}), {.epochs = 100, .validation = validation});
    const auto best = std::ranges::min_element(losses);
    EXPECT_EQ(losses.end() - best, 3);
    EXPECT_EQ(trainer.evaluate(validation.epoch(0)).at("loss"), *best);
  });
}

TEST(Trainer, AveragesTheWeightsAfterEachStep) {
  run_ranks(2, [](const Communicator& world) {
    const ToyNet net;
    const nn::WeightAverage average(net, 0.75);
    NamedTensors expected;
    const Callback by_hand{.after_step = [&](const Trainer&, const StepResult&) {
      for (const auto& [name, weight] : net.state())
        expected[name] = expected[name] ? expected[name] * 0.75 + weight * 0.25 : weight.clone();
    }};
    const Trainer trainer(world, net, Adam(net.parameters(), {0.1}), {net, toy_loss},
                          {.callbacks = {average_weights(average), by_hand}});
    trainer.fit(DataLoader(world, toy_data(12), {.global_batch = 4}), {.epochs = 1});
    EXPECT_TRUE(is_close(average.weights(), expected, 1e-6));
    EXPECT_FALSE(is_close(average.weights(), net.state(), 1e-3));
  });
}

TEST(Trainer, AnExceptionInOneRanksDatasetReachesAll) {
  struct Broken : TensorDataset {
    Broken() : TensorDataset(toy_data(40)) {}
    NamedTensors load(const LoadRequest& request) const override {
      if (std::ranges::count(request.ids, 13) > 0) throw std::runtime_error("sample 13 is broken");
      return TensorDataset::load(request);
    }
  };
  run_ranks(3, [](const Communicator& world) {
    const ToyNet net;
    const Trainer trainer(world, net, Sgd(net.parameters()), {net, toy_loss});
    EXPECT_THAT(error_of([&] { trainer.fit(DataLoader(world, Broken(), {.global_batch = 6, .prefetch = 2})); }),
                testing::HasSubstr("sample 13 is broken"));
  });
}

}  // namespace
}  // namespace paddle_dp::test
