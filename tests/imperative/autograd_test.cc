#include <gmock/gmock.h>
#include <paddle_dp/custom_op.h>
#include <paddle_dp/nn.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Variable parameter_of(const std::vector<float>& values) { return Variable::parameter(Tensor::from(values)); }

TEST(Autograd, GradientsAccumulateWithoutSharingMemory) {
  const Variable a = parameter_of({1, 2});
  const Variable b = parameter_of({3, 4});
  sum(a + b).backward();
  sum(a * 2).backward();
  EXPECT_THAT(a.grad().to_vector<float>(), ElementsAre(3, 3));
  EXPECT_THAT(b.grad().to_vector<float>(), ElementsAre(1, 1));
}

TEST(Autograd, HooksChainChangeTheGradientAndComeOff) {
  const Variable x = parameter_of({1});
  const HookHandle doubles = x.add_hook([](Gradient& g) { g = (std::get<Tensor>(g) * 2).value(); });
  x.add_hook([](Gradient& g) { g = (std::get<Tensor>(g) + 1).value(); });
  (x * 3 + x).backward();
  EXPECT_EQ(x.grad().item(), 9);
  doubles.remove();
  x.clear_gradient();
  (x * 3 + x).backward();
  EXPECT_EQ(x.grad().item(), 5);
}

TEST(Autograd, AParameterIsReadyOnceAndBeforeEarlierLayersRun) {
  const Variable early = parameter_of({2});
  const Variable late = parameter_of({3});
  std::vector<std::string> order;
  late.on_gradient_ready([&] { order.emplace_back("late"); });
  const Variable hidden = exp(early) * 2;
  const Variable before = hidden * 1;
  hidden.add_hook([&](Gradient&) { order.emplace_back("hidden"); });
  (before * late * late).backward();
  EXPECT_THAT(order, ElementsAre("late", "hidden"));
}

TEST(Autograd, GradLeavesParametersAloneAndGivesZerosForUnusedInputs) {
  const Variable x = parameter_of({3});
  const Variable unused = parameter_of({1, 1});
  const Variable square = x * x;
  const std::vector<Variable> gradients = grad(square * 5, {x, square, unused});
  EXPECT_EQ(gradients[0].item(), 30);
  EXPECT_EQ(gradients[1].item(), 5);
  EXPECT_THAT(gradients[2].value().to_vector<float>(), ElementsAre(0, 0));
  EXPECT_FALSE(x.grad());
}

TEST(Autograd, NoGradAndFreezingStopGradients) {
  const Variable x = parameter_of({1});
  {
    const NoGrad unrecorded;
    EXPECT_FALSE((x * 2).requires_grad());
  }
  EXPECT_TRUE((x * 2).requires_grad());
  x.set_requires_grad(false);
  EXPECT_THAT(error_of([&] { (x * 2).backward(); }), HasSubstr("was not computed from a parameter"));
}

TEST(Autograd, ChangingASavedValueIsAnError) {
  const Variable x = parameter_of({1, 2});
  const Variable y = sum(x * x);
  x.value().slice(0, 1, 1).fill(5);
  EXPECT_THAT(error_of([&] { y.backward(); }),
              HasSubstr("a value that multiply needs, float32[2] on cpu, has been changed"));
}

TEST(Autograd, ASecondBackwardNeedsTheGraphKept) {
  const Variable x = parameter_of({2});
  const Variable y = x * x;
  y.backward({.keep_graph = true});
  y.backward();
  EXPECT_EQ(x.grad().item(), 8);
  EXPECT_THAT(error_of([&] { y.backward(); }), HasSubstr("keep_graph"));
}

TEST(Autograd, AChainOfAMillionOpsRunsAndIsFreed) {
  const Variable x = parameter_of({1});
  Variable y = x;
  for (int i = 0; i < 1'000'000; ++i) {
    y = record("identity", y.value(), {y}, [input = Saved(y)](Backward& back) { back.add(0, back.gradient()); });
  }
  y.backward({.keep_graph = true});
  EXPECT_EQ(x.grad().item(), 1);
}

TEST(Autograd, SparsePlusSparseStaysSparseAndATiedTableIsDense) {
  const Variable table = Variable::parameter(Tensor::zeros({4, 1}), {.sparse = true});
  const auto lookup = [&](int64_t row) { return sum(embedding(table, Tensor::from<int64_t>({row}))); };
  (lookup(3) + lookup(1)).backward();
  lookup(3).backward();
  ASSERT_TRUE(std::holds_alternative<SelectedRows>(table.gradient()));
  EXPECT_THAT(table.grad().to_vector<float>(), ElementsAre(0, 1, 0, 2));
  (lookup(0) + sum(table)).backward();
  ASSERT_TRUE(std::holds_alternative<Tensor>(table.gradient()));
  EXPECT_THAT(table.grad().to_vector<float>(), ElementsAre(2, 2, 1, 3));
}

TEST(Autocast, RoundsActivationsAndGradientsButKeepsMasterWeights) {
  const Variable weight = Variable::parameter(Tensor::from<float>({1.0001F}, {1, 1}));
  const Autocast half{float16};
  const Variable y = linear(Tensor::from<float>({3}, {1, 1}), weight);
  EXPECT_EQ(y.dtype(), float16);
  EXPECT_EQ(y.item(), 3);
  (sum(y) * 0.1).backward({.keep_graph = true});
  EXPECT_EQ(weight.grad().dtype(), float32);
  EXPECT_EQ(weight.grad().item(), 0.2999267578125);  // 3 * half(0.1), which is not rounded again.
  weight.clear_gradient();
  (sum(y) * 1e-8).backward();
  EXPECT_EQ(weight.grad().item(), 0);
}

}  // namespace
}  // namespace paddle_dp::test
