// Every op of `op_cases` against the kinds of input that break numerical code quietly.
#include <gmock/gmock.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

#include "tests/imperative/op_cases.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// The result, and then the gradient of each input.
std::vector<Tensor> outcome_of(const OpCase& op_case, const std::vector<Tensor>& values, DType dtype) {
  Inputs inputs;
  for (const Tensor& value : values) inputs.push_back(Variable::parameter(value.to(dtype)));
  const Variable result = op_case.op(inputs);
  std::vector<Tensor> outcome{result.value()};
  for (const Variable& gradient : grad(result, inputs, {.seed = Generator{4}.normal(result.shape())}))
    outcome.push_back(gradient.value());
  return outcome;
}

std::vector<Tensor> values_around(const OpCase& op_case, double mean) {
  Generator rng{3};
  std::vector<Tensor> values;
  for (const Shape& shape : op_case.shapes) values.push_back(rng.normal(shape, values.empty() ? mean : 0));
  return values;
}

// 0 for a finite value, 1 for NaN, and plus or minus 2 for an infinity.
std::vector<int64_t> kinds_of(const Tensor& x) {
  return (not_equal(x, x) + 2 * equal(x, INFINITY) - 2 * equal(x, -INFINITY)).to_vector<int64_t>();
}

class OpAtItsEdges : public testing::TestWithParam<OpCase> {};

TEST_P(OpAtItsEdges, ALargeOffsetCostsNoAccuracy) {
  const std::vector<Tensor> values = values_around(GetParam(), 3e5);
  const std::vector<Tensor> narrow = outcome_of(GetParam(), values, float32);
  const std::vector<Tensor> wide = outcome_of(GetParam(), values, float64);
  for (size_t i = 0; i < wide.size(); ++i) EXPECT_TRUE(is_close(narrow[i], wide[i], 2e-5)) << i;
}

// Each type takes other kernels, of which some are fused.
TEST_P(OpAtItsEdges, NanAndInfinityEndUpInTheSamePlacesInEveryType) {
  for (const double poison : {NAN, INFINITY, -INFINITY}) {
    SCOPED_TRACE(poison);
    const std::vector<Tensor> values = values_around(GetParam(), 0);
    values[0].reshape({-1})[values[0].numel() / 2].fill(poison);
    const Tensor expected = outcome_of(GetParam(), values, float64)[0];
    for (const DType dtype : {float32, bfloat16})
      EXPECT_EQ(kinds_of(outcome_of(GetParam(), values, dtype)[0]), kinds_of(expected));
  }
}

TEST_P(OpAtItsEdges, AnInputOfNanGivesNan) {
  const std::vector<Tensor> values = values_around(GetParam(), 0);
  for (const Tensor& value : values) value.fill(NAN);
  EXPECT_THAT(kinds_of(outcome_of(GetParam(), values, float32)[0]), testing::Contains(1));
}

TEST_P(OpAtItsEdges, TheLayoutOfItsInputsDoesNotMatter) {
  const std::vector<Tensor> values = values_around(GetParam(), 0);
  OpCase on_views = GetParam();
  on_views.op = [op = GetParam().op](Inputs inputs) {
    for (Variable& x : inputs) {
      if (x.rank() > 0) x = transpose(slice(repeat_interleave(transpose(x, 0, -1), 2, -1), -1, 1, x.size(0), 2), 0, -1);
    }
    return op(inputs);
  };
  const std::vector<Tensor> expected = outcome_of(GetParam(), values, float32);
  const std::vector<Tensor> actual = outcome_of(on_views, values, float32);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 1e-5)) << i;
}

INSTANTIATE_TEST_SUITE_P(Every, OpAtItsEdges, testing::ValuesIn(op_cases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace paddle_dp::test
