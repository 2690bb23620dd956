// Every op on a card, beside the CPU.
#include <gmock/gmock.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

#include "tests/imperative/op_cases.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// The result, and the first and second derivatives of its weighted squares.
std::vector<Tensor> outcome_on(Device device, const OpCase& op_case) {
  Generator rng{3};
  Inputs inputs;
  for (const Shape& shape : op_case.shapes) inputs.push_back(Variable::parameter(rng.normal(shape).to(device)));
  const auto squares = [&](const Variable& x) { return sum(x * x * rng.normal(x.shape()).to(device)); };
  const Variable result = op_case.op(inputs);
  std::vector<Tensor> outcome{result.value()};
  for (const Variable& first : grad(squares(result), inputs, {.keep_graph = true})) outcome.push_back(first.value());
  const Variable slope = grad(squares(result), inputs, {.create_graph = true})[0];
  for (const Variable& second : grad(squares(slope), inputs)) outcome.push_back(second.value());
  return outcome;
}

TEST(OpsOnACard, GiveWhatTheyGiveOnTheCpu) {
  Device card;
  try {
    card = choose_device(DeviceKind::gpu);
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  for (const OpCase& op_case : op_cases()) {
    SCOPED_TRACE(op_case.name);
    const std::vector<Tensor> expected = outcome_on(cpu, op_case);
    std::vector<Tensor> actual;
    EXPECT_NO_THROW(actual = outcome_on(card, op_case));
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_EQ(actual[i].device(), card);
      EXPECT_TRUE(is_close(actual[i], expected[i], 1e-4)) << i;
    }
  }
}

}  // namespace
}  // namespace paddle_dp::test
