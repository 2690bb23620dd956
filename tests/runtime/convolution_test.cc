#include <paddle_dp/random.h>

#include "runtime/cpu/winograd.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

struct Problem {
  ConvolutionGeometry geometry;
  Shape input, weight, output;
};

// The output and both gradients, from the same numbers in any type: they are whole, and so exact in all.
std::vector<Tensor> convolve_in(DType dtype, const Problem& problem, bool relu) {
  Generator rng{4};
  const auto random = [&](const Shape& shape) { return rng.uniform(shape, -4, 4).to(int64).to(dtype); };
  const Tensor input = channels_last(random(problem.input));
  const Tensor weight = random(problem.weight);
  const Tensor gradient = channels_last(random(problem.output));
  std::vector results{channels_last(random(problem.output)), channels_last(random(problem.input)),
                      random(problem.weight)};
  launch(Convolution{problem.geometry, input, weight, relu ? random({weight.size(0)}) : Tensor(), results[0], relu});
  launch(ConvolutionInputGradient{problem.geometry, gradient, weight, results[1]});
  launch(ConvolutionWeightGradient{problem.geometry, input, gradient, results[2]});
  return results;
}

void expect_plain_results(DType dtype, const Problem& problem, bool relu) {
  const std::vector<Tensor> expected = convolve_in(float64, problem, relu);
  const std::vector<Tensor> actual = convolve_in(dtype, problem, relu);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i].to(dtype), 0)) << i;
}

TEST(Convolution, ByWinogradIsThePlainSumAtEveryEdge) {
  const int threads_before = cpu_threads();
  const std::vector<Problem> problems{{{.padding = {1, 1}}, {3, 16, 19, 18}, {64, 16, 3, 3}, {3, 64, 19, 18}},
                                      {{.padding = {0, 2}}, {5, 32, 22, 9}, {16, 32, 3, 3}, {5, 16, 20, 11}}};
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(suits_winograd(problems[i].geometry, problems[i].weight, problems[i].output));
    set_cpu_threads(1 + 2 * i);
    expect_plain_results(float32, problems[i], i == 0);
  }
  set_cpu_threads(threads_before);
}

Problem random_problem(Generator& rng) {
  const auto one_of = [&](std::vector<int64_t> values) { return values[rng.below(std::ssize(values))]; };
  const bool is_pointwise = rng.below(2) == 0;
  Problem problem{{.groups = one_of({1, 1, 1, 2})}};
  const int64_t inputs = one_of({1, 2, 3, 8, 9, 16, 24});
  const int64_t outputs = one_of({1, 2, 3, 8, 16}) * problem.geometry.groups;
  problem.input = {one_of({1, 2, 5}), inputs * problem.geometry.groups, 5 + rng.below(4), 5 + rng.below(4)};
  problem.weight = {outputs, inputs, 1, 1};
  problem.output = problem.input.with(1, outputs);
  const bool is_sequence = rng.below(3) == 0;
  if (is_sequence) problem.input[2] = problem.output[2] = 1;
  for (int axis = is_sequence ? 1 : 0; axis < 2; ++axis) {
    const int64_t stride = problem.geometry.stride[axis] = one_of({1, 2});
    const int64_t padding = problem.geometry.padding[axis] = is_pointwise ? 0 : rng.below(3);
    const int64_t dilation = problem.geometry.dilation[axis] = one_of({1, 2});
    const int64_t window = problem.weight[axis + 2] = is_pointwise ? 1 : one_of({1, 2, 3});
    problem.output[axis + 2] = (problem.input[axis + 2] + 2 * padding - dilation * (window - 1) - 1) / stride + 1;
  }
  return problem;
}

// oneDNN has a kernel for each kind of geometry and number of channels, and some go wrong only on several threads.
TEST(Convolution, OfAnyGeometryIsThePlainSumOnAnyThreads) {
  const int threads_before = cpu_threads();
  Generator rng{1};
  for (int i = 0; i < 240; ++i) {
    const Problem problem = random_problem(rng);
    SCOPED_TRACE(testing::Message() << "problem " << i << ": " << problem.input << " and " << problem.weight);
    set_cpu_threads(1 + i % 2);
    expect_plain_results(i % 4 < 3 ? float32 : bfloat16, problem, false);
  }
  set_cpu_threads(threads_before);
}

TEST(Convolution, InBfloat16SumsInFloat32AndRoundsOnce) {
  expect_plain_results(bfloat16, {{.stride = {2, 1}, .padding = {1, 1}}, {2, 16, 9, 8}, {32, 16, 3, 3}, {2, 32, 5, 8}},
                       true);
  expect_plain_results(bfloat16, {{.groups = 3}, {2, 3, 9, 8}, {6, 1, 2, 3}, {2, 6, 8, 6}}, false);
}

}  // namespace
}  // namespace paddle_dp::test
