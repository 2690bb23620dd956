// The optimizers that are written in ops, the moving average, and the float32 gradients of 16-bit products.
#include <cmath>

#include <gmock/gmock.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/optim.h>
#include <paddle_dp/weight_average.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using MakeOptimizer = std::function<Optimizer(const std::vector<Variable>&)>;

// The weights [3, 4] after two steps, with the gradients [0.6, -0.8] and then [0, 2].
Tensor after_two_steps(const MakeOptimizer& make) {
  const Variable weight = Variable::parameter(Tensor::from<double>({3, 4}, {1, 2}));
  const Optimizer optimizer = make({weight});
  for (const std::vector<double>& gradient : {std::vector{0.6, -0.8}, {0.0, 2.0}}) {
    weight.set_gradient(Tensor::from(gradient, {1, 2}));
    optimizer.step();
  }
  return weight.value().reshape({2});
}

Tensor pair_of(double first, double second) { return Tensor::from<double>({first, second}); }

TEST(RulesInOps, FollowTheirFormulas) {
  // With alpha 0.75, the mean squares are [0.09, 0.16] and then [0.0675, 1.12].
  EXPECT_TRUE(
      is_close(after_two_steps([](const auto& all) { return RmsProp(all, {.learning_rate = 0.1, .alpha = 0.75}); }),
               pair_of(2.8, 4.2 - 0.2 / std::sqrt(1.12)), 1e-7));
  // The signs are [1, -1] and then [1, 1].
  EXPECT_TRUE(
      is_close(after_two_steps([](const auto& all) { return Lion(all, {.learning_rate = 0.1, .weight_decay = 1}); }),
               pair_of((3 * 0.9 - 0.1) * 0.9 - 0.1, (4 * 0.9 + 0.1) * 0.9 - 0.1), 1e-12));
  // The first velocity is [0.3, -0.4], and the second adds a tenth of the new weights' norm along the second axis.
  EXPECT_TRUE(is_close(after_two_steps([](const auto& all) { return Lars(all, {.momentum = 0.5, .trust = 0.1}); }),
                       pair_of(2.7 - 0.15, 4.4 + 0.2 - 0.1 * std::hypot(2.7, 4.4)), 1e-7));
  // Without memory, Adam's steps are the signs [1, -1] and [0, 1], and each is scaled to a tenth of the weights' norm.
  const double first = 0.5 / std::sqrt(2);
  const LambOptions forgetful{.learning_rate = 0.1, .beta1 = 0, .beta2 = 0, .epsilon = 1e-12, .weight_decay = 0};
  EXPECT_TRUE(is_close(after_two_steps([&](const auto& all) { return Lamb(all, forgetful); }),
                       pair_of(3 - first, 4 + first - 0.1 * std::hypot(3 - first, 4 + first)), 1e-9));
}

TEST(RulesInOps, MuonStepsByANearlyOrthogonalMatrixAndTakesNoVectors) {
  const Variable weight = Variable::parameter(Tensor::zeros({8, 2}));
  weight.set_gradient((Generator{1}.normal({8, 2}) * Tensor::from<float>({10, 1})).value());
  Muon({weight}, {.learning_rate = 0.5}).step();  // A matrix four times as tall as wide takes twice the rate.
  const std::vector<float> gram = matmul(transpose(weight, 0, 1), weight).value().to_vector<float>();
  for (const int diagonal : {0, 3}) EXPECT_NEAR(std::sqrt(gram[diagonal]), 0.95, 0.3);
  EXPECT_NEAR(gram[1], 0, 0.2);
  EXPECT_THAT(error_of([] { Muon({Variable::parameter(Tensor::zeros({3}))}); }), testing::HasSubstr("only matrices"));
}

TEST(UpdateRule, GetsOnlyTheUsedRowsOfATableUnlessIdleOnesMove) {
  for (const bool moves : {false, true}) {
    const Variable table = Variable::parameter(Tensor::full({5, 2}, 1), {.sparse = true});
    const auto apply = [&](const ParameterUpdate& update) {
      EXPECT_EQ(update.weight.size(0), moves ? 5 : 2);
      update.state[0].copy_from((update.state[0] + update.gradient).value());
      update.weight.copy_from((update.weight - update.state[0] * update.learning_rate).value());
    };
    const Optimizer optimizer({table},
                              {.name = "sums", .state = {"sum"}, .apply = apply, .moves_without_gradient = moves},
                              {.learning_rate = 1, .clipping = {.value = 1.5}});
    for (const std::vector<int64_t>& rows : {std::vector<int64_t>{3, 1, 3}, {3, 4}}) {
      optimizer.zero_grad();
      sum(embedding(table, Tensor::from(rows))).backward();
      optimizer.step();
    }
    EXPECT_THAT(table.value().slice(1, 0, 1).to_vector<float>(), testing::ElementsAre(1, moves ? -1 : 0, 1, -3, 0));
  }
}

TEST(WeightAverage, StartsAtTheFirstUpdateAndSwapsWithTheModel) {
  const nn::BatchNorm model(1);
  const nn::WeightAverage average(model, 0.75);
  for (const double value : {4, 8}) {
    model.weight.value().fill(value);
    model.running_mean.value().fill(value);
    average.update();
  }
  EXPECT_EQ(average.weights().at("running_mean").item(), 8);
  average.swap();
  EXPECT_EQ(model.weight.item(), 5);
  average.swap();
  EXPECT_EQ(model.weight.item(), 8);
  model.load_state(average.weights());
  EXPECT_EQ(model.weight.item(), 5);
}

TEST(Float16Products, GiveWeightGradientsPastTheRangeOfFloat16) {
  const Tensor x = Tensor::full({300, 1}, 1);
  const auto parameter = [](const Shape& shape) { return Variable::parameter(Tensor::full(shape, 1)); };
  const std::vector weights{parameter({1, 1}), parameter({1}), parameter({1, 1}), parameter({1, 1, 1, 1}),
                            parameter({1})};
  const Autocast half(float16);
  const Variable total = sum(linear(x, weights[0], weights[1])) + sum(matmul(x, weights[2])) +
                         sum(conv2d(x.reshape({300, 1, 1, 1}), weights[3], weights[4]));
  (total * 1000).backward();
  for (const Variable& weight : weights) EXPECT_EQ(weight.grad().item(), 300'000);
}

}  // namespace
}  // namespace paddle_dp::test
