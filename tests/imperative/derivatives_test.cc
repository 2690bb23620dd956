#include <gmock/gmock.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

#include "tests/imperative/op_cases.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using ScalarFunction = std::function<Variable(const Inputs&)>;

// The values are rounded to `precision`, so that runs in two types can start from the same numbers.
Inputs random_inputs(const OpCase& op_case, DType dtype, DType precision = float32) {
  Generator rng{3};
  Inputs inputs;
  for (const Shape& shape : op_case.shapes)
    inputs.push_back(Variable::parameter(rng.normal(shape).to(precision).to(dtype)));
  return inputs;
}

// Weighs the elements unequally and bends the result, so that a misplaced or missing term shows.
Variable summary_of(const Variable& x) {
  const Variable wide = cast(x, float64);
  return sum((wide + wide * wide * 0.1) * Generator{4}.normal(x.shape()));
}

void expect_gradients_match_differences(const ScalarFunction& function, const Inputs& inputs) {
  constexpr double step = 1e-6;
  function(inputs).backward();
  for (const Variable& input : inputs) {
    const Tensor differences = Tensor::empty(input.shape(), float64);
    for (int64_t i = 0; i < differences.numel(); ++i) {
      double& element = input.value().values<double>()[i];
      const double middle = std::exchange(element, element + step);
      const double above = function(inputs).item();
      element = middle - step;
      differences.values<double>()[i] = (above - function(inputs).item()) / (2 * step);
      element = middle;
    }
    EXPECT_TRUE(is_close(input.grad() ? input.grad() : Tensor::zeros(input.shape()), differences, 1e-6));
  }
}

class Op : public testing::TestWithParam<OpCase> {};

TEST_P(Op, FirstDerivativeMatchesFiniteDifferences) {
  expect_gradients_match_differences([](const Inputs& x) { return summary_of(GetParam().op(x)); },
                                     random_inputs(GetParam(), float64));
}

TEST_P(Op, SecondDerivativeMatchesFiniteDifferences) {
  const auto summary_of_gradients = [](const Inputs& x) {
    Variable total = Tensor::zeros({}, float64);
    for (const Variable& gradient : grad(summary_of(GetParam().op(x)), x, {.create_graph = true}))
      total = total + summary_of(gradient);
    return total;
  };
  expect_gradients_match_differences(summary_of_gradients, random_inputs(GetParam(), float64));
}

TEST_P(Op, ARecordedBackwardGivesTheSameGradients) {
  const Inputs x = random_inputs(GetParam(), float64);
  const std::vector<Variable> recorded = grad(summary_of(GetParam().op(x)), x, {.create_graph = true});
  summary_of(GetParam().op(x)).backward();
  for (size_t i = 0; i < x.size(); ++i) EXPECT_TRUE(is_close(recorded[i].value(), x[i].grad(), 1e-12));
}

TEST_P(Op, NarrowerTypesFollowFloat64) {
  for (const auto& [dtype, tolerance] : {std::pair{float32, 2e-5}, {float16, 1e-2}, {bfloat16, 6e-2}}) {
    SCOPED_TRACE(to_string(dtype));
    const Inputs narrow = random_inputs(GetParam(), dtype, dtype);
    const Inputs wide = random_inputs(GetParam(), float64, dtype);
    const Variable result = GetParam().op(narrow);
    const Variable expected = GetParam().op(wide);
    EXPECT_TRUE(is_close(result.value(), expected.value(), tolerance));
    summary_of(result).backward();
    summary_of(expected).backward();
    for (size_t i = 0; i < wide.size(); ++i) EXPECT_TRUE(is_close(narrow[i].grad(), wide[i].grad(), tolerance));
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Op, testing::ValuesIn(op_cases()), [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace paddle_dp::test
