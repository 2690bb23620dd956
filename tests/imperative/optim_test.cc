#include <gmock/gmock.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/optim.h>

#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using MakeOptimizer = std::function<Optimizer(const std::vector<Variable>&)>;

// One weight under the formulas of the papers, with two values of state and the step number.
using PlainRule = std::function<void(double& w, double g, double& m, double& v, double t)>;

struct OptimizerCase {
  std::string name;
  MakeOptimizer make;
  PlainRule plain;
};

void plain_adam(double& w, double g, double& m, double& v, double t) {
  m = 0.9 * m + 0.1 * g;
  v = 0.999 * v + 0.001 * g * g;
  w -= 0.1 * (m / (1 - std::pow(0.9, t))) / (std::sqrt(v / (1 - std::pow(0.999, t))) + 1e-8);
}

std::vector<OptimizerCase> optimizer_cases() {
  return {{"sgd", [](auto& p) { return Sgd(p, {0.1}); },
           [](double& w, double g, double&, double&, double) { w -= 0.1 * g; }},
          {"sgd_decay",
           [](auto& p) {
             return Sgd(p, {0.1, 0.5});
           },
           [](double& w, double g, double&, double&, double) { w -= 0.1 * (g + 0.5 * w); }},
          {"momentum", [](auto& p) { return Momentum(p, {0.1}); },
           [](double& w, double g, double& m, double&, double) { w -= 0.1 * (m = 0.9 * m + g); }},
          {"nesterov",
           [](auto& p) {
             return Momentum(p, {0.1, 0.9, true});
           },
           [](double& w, double g, double& m, double&, double) { w -= 0.1 * (g + 0.9 * (m = 0.9 * m + g)); }},
          {"adagrad", [](auto& p) { return Adagrad(p, {0.1}); },
           [](double& w, double g, double& m, double&, double) { w -= 0.1 * g / (std::sqrt(m += g * g) + 1e-10); }},
          {"decayed_adagrad", [](auto& p) { return DecayedAdagrad(p, {0.1}); },
           [](double& w, double g, double& m, double&, double) {
             w -= 0.1 * g / (std::sqrt(m = 0.95 * m + 0.05 * g * g) + 1e-6);
           }},
          {"adam", [](auto& p) { return Adam(p, {0.1}); }, plain_adam},
          {"adamw", [](auto& p) { return AdamW(p, {0.1}); },
           [](double& w, double g, double& m, double& v, double t) { plain_adam(w *= 1 - 0.1 * 0.01, g, m, v, t); }}};
}

SelectedRows random_rows(Generator& rng) {
  return {Tensor::from<int64_t>({rng.below(7), rng.below(7), rng.below(7)}), rng.normal({3, 19}), 7};
}

class EachOptimizer : public testing::TestWithParam<OptimizerCase> {};

TEST_P(EachOptimizer, FollowsItsFormulaWithDenseAndSparseGradients) {
  for (const bool sparse : {false, true}) {
    Generator rng{1};
    const Variable weight = Variable::parameter(rng.normal({7, 19}), {sparse});
    const Optimizer optimizer = GetParam().make({weight});
    std::vector<double> w = weight.value().to_vector<double>();
    std::vector<double> m(w.size());
    std::vector<double> v(w.size());
    for (int step = 1; step <= 6; ++step) {
      weight.set_gradient(random_rows(rng));
      ASSERT_EQ(std::holds_alternative<SelectedRows>(weight.gradient()), sparse);
      const std::vector<double> g = weight.grad().to_vector<double>();
      optimizer.step({.gradient_scale = 0.5});
      for (size_t i = 0; i < w.size(); ++i) GetParam().plain(w[i], 0.5 * g[i], m[i], v[i], step);
    }
    EXPECT_TRUE(is_close(weight.value(), Tensor::from(w, {7, 19}), 1e-6));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, EachOptimizer, testing::ValuesIn(optimizer_cases()),
                         [](const auto& info) { return info.param.name; });

TEST(Optimizer, LazyAdamLeavesUnusedRowsAlone) {
  const Variable table = Variable::parameter(Tensor::zeros({2, 1}), {.sparse = true});
  const Adam adam({table}, {.learning_rate = 1, .lazy = true});
  for (const int64_t row : {0, 1}) {
    table.set_gradient(SelectedRows{Tensor::from<int64_t>({row}), Tensor::full({1, 1}, 1), 2});
    adam.step();
    EXPECT_NEAR(table.value().values<float>()[0], -1, 1e-6);
  }
}

// The gradients are [3, 0] and, as two entries for one row, [4].
std::vector<float> step_with(const Clipping& clipping) {
  const Variable dense = Variable::parameter(Tensor::zeros({2}));
  const Variable table = Variable::parameter(Tensor::zeros({1}), {.sparse = true});
  dense.set_gradient(Tensor::from<float>({6, 0}));
  table.set_gradient(SelectedRows{Tensor::from<int64_t>({0, 0}), Tensor::from<float>({10, -2}), 1});
  Sgd({dense, table}, {.learning_rate = 1, .clipping = clipping}).step({.gradient_scale = 0.5});
  return {-dense.value().values<float>()[0], -table.value().values<float>()[0]};
}

TEST(Optimizer, ClipsTheTrueMergedGradient) {
  const auto are = [](float a, float b) { return testing::Pointwise(testing::FloatNear(1e-5F), {a, b}); };
  EXPECT_THAT(step_with({.global_norm = 1}), are(0.6F, 0.8F));
  EXPECT_THAT(step_with({.norm = 3.5}), are(3, 3.5));
  EXPECT_THAT(step_with({.value = 3.25}), are(3, 3.25));
}

TEST(Optimizer, AnOverflowOrAMissingGradientChangesNothing) {
  const Variable used = Variable::parameter(Tensor::full({40}, 1));
  const Variable unused = Variable::parameter(Tensor::full({1}, 1));
  const AdamW adam({used, unused});
  used.set_gradient(Tensor::full({40}, 1));
  used.grad().slice(0, 17, 1).fill(INFINITY);
  EXPECT_FALSE(adam.step({.skip_overflow = true}).applied);
  EXPECT_EQ(adam.steps(), 0);
  EXPECT_EQ(sum(used).item(), 40);
  used.set_gradient(Tensor::full({40}, 1));
  EXPECT_TRUE(adam.step({.skip_overflow = true}).applied);
  EXPECT_EQ(unused.item(), 1);
}

TEST(Optimizer, ANonFiniteGradientChangesNothingAndTheFifthInARowThrows) {
  for (const Clipping clipping : {Clipping{}, {.global_norm = 1}, {.norm = 1}, {.value = 1}}) {
    for (const double bad : {NAN, INFINITY}) {
      const Variable first = Variable::parameter(Tensor::full({2}, 1));
      const Variable second = Variable::parameter(Tensor::full({3}, 1));
      const Sgd sgd({first, second}, {.learning_rate = 0.5, .clipping = clipping});
      const auto step_with = [&](double gradient) {
        first.set_gradient(Tensor::zeros({2}));
        second.set_gradient(Tensor::full({3}, gradient));
        return sgd.step().applied;
      };
      for (int i = 0; i < 4; ++i) EXPECT_FALSE(step_with(bad));
      EXPECT_TRUE(step_with(0));
      for (int i = 0; i < 4; ++i) EXPECT_FALSE(step_with(bad));
      EXPECT_THAT([&] { step_with(bad); }, testing::ThrowsMessage<Diverged>(testing::HasSubstr("parameter 1")));
      EXPECT_EQ(sum(first).item() + sum(second).item(), 5);
    }
  }
}

TEST(Optimizer, GroupsAndSchedulesScaleTheRate) {
  const Variable weight = Variable::parameter(Tensor::zeros({1}));
  const Sgd sgd({weight}, {.learning_rate = 8});
  sgd.add_group({weight}, {.learning_rate_factor = 0.5});
  sgd.set_schedule(linear_schedule(4, 2));
  weight.set_gradient(Tensor::full({1}, -1));
  for (const double expected : {2, 6, 10, 12, 12}) {
    sgd.step();
    EXPECT_EQ(weight.item(), expected);
  }
  EXPECT_DOUBLE_EQ(cosine_schedule(10, 0, 0.2)(5), 0.6);
  EXPECT_DOUBLE_EQ(step_schedule(3, 0.5)(7), 0.25);
}

}  // namespace
}  // namespace paddle_dp::test
