// The fused ops of transformer blocks, beside the plain ops that they stand for.
#include <gmock/gmock.h>
#include <paddle_dp/sequence.h>

#include "imperative/autograd/node.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

NamedTensors value_and_gradients(const Variable& result, const std::vector<Variable>& inputs) {
  NamedTensors all{{"value", result.value()}};
  const Tensor seed = Generator(9).normal(result.shape());
  for (const Variable& gradient : grad(result, inputs, {.seed = seed, .keep_graph = true}))
    all[std::to_string(all.size())] = gradient.value();
  return all;
}

TEST(Fused, ANormOfASumIsThatOfThePlainSumForAnyTypesAndShapes) {
  struct Case {
    DType stream, branch;
    Shape branch_shape;
    std::optional<DType> normed;
  };
  const Shape shape{2, 150, 6};
  for (const Case& given : {Case{float32, float32, shape, {}}, Case{float32, bfloat16, shape, bfloat16},
                            Case{float16, float16, shape, float32}, Case{float16, float32, shape, {}},
                            Case{float32, float32, {6}, {}}, Case{float64, float64, shape, float16}}) {
    Generator rng{1};
    const std::vector in{Variable::parameter(rng.normal(shape).to(given.stream)),
                         Variable::parameter(rng.normal(given.branch_shape).to(given.branch)),
                         Variable::parameter(rng.normal({6})), Variable::parameter(rng.normal({6}))};
    const NormedResidual fused = add_layer_norm({in[0], in[1]}, in[2], in[3], 1e-5, given.normed);
    // The norm gets a sum of its own, so that no gradient has reached it before the norm's.
    const Variable normed = layer_norm(in[0] + in[1], in[2], in[3]);
    const Variable narrow = cast(normed, given.normed.value_or(normed.dtype()));
    EXPECT_EQ(fused.normed.dtype(), narrow.dtype());
    const bool has_half = is_half(given.stream) || is_half(given.branch);
    EXPECT_TRUE(is_close(value_and_gradients(fused.sum * fused.normed, in),
                         value_and_gradients((in[0] + in[1]) * narrow, in), has_half ? 1e-2 : 1e-5));
  }
}

TEST(Fused, ANormLeavesTheGradientThatItAddsToUnchanged) {
  Generator rng{2};
  const Variable x = Variable::parameter(rng.normal({3, 8}));
  const Tensor seed = rng.normal({3, 8}), before = seed.clone();
  const Tensor of_norm = grad(rms_norm(x, {}), {x}, {.seed = seed})[0].value();
  const Variable first = rms_norm(x, {}), second = rms_norm(x, {});
  EXPECT_TRUE(is_close(grad(first + second + x, {x}, {.seed = seed})[0].value(), of_norm * 2 + before, 1e-6));
  EXPECT_TRUE(is_close(seed, before, 0));
}

TEST(Fused, AnActivatedLinearLayerIsThePlainOne) {
  using Function = Variable (*)(const Variable&);
  const std::pair<Function, std::string_view> last_ops[] = {{gelu, "activated_linear"},
                                                            {gelu_tanh, "activated_linear"},
                                                            {silu, "activated_linear"},
                                                            {relu, "linear"},
                                                            {tanh, "tanh"}};
  for (const auto& [activation, last_op] : last_ops) {
    for (const int64_t rows : {0, 1, 70}) {
      Generator rng{3};
      const std::vector in{Variable::parameter(rng.normal({2, rows, 5})), Variable::parameter(rng.normal({19, 5})),
                           Variable::parameter(rng.normal({19}))};
      const Variable fused = activated_linear(in[0], in[1], in[2], activation);
      EXPECT_TRUE(rows == 0 || autograd::Access::node(fused)->name == last_op) << last_op;
      EXPECT_TRUE(is_close(value_and_gradients(fused, in),
                           value_and_gradients(activation(linear(in[0], in[1], in[2])), in), 1e-5));
    }
  }
}

TEST(Fused, StackedBlocksGiveWhatTheirLayersGiveOneByOne) {
  for (const std::optional<DType> half : {std::optional<DType>(), std::optional(bfloat16)}) {
    Generator rng{4};
    const nn::TransformerBlock block{8, 2, rng};
    const std::vector in{Variable::parameter(rng.normal({2, 5, 8})), block.norm1.weight, block.up.bias};
    const Autocast cast(half);
    const auto plain = [&](const Variable& x) {
      const Variable mixed = x + block.attention(block.norm1(x));
      return mixed + block.down(gelu(block.up(block.norm2(mixed))));
    };
    EXPECT_TRUE(is_close(value_and_gradients(block.advance(block.advance({in[0]})).sum(), in),
                         value_and_gradients(plain(plain(in[0])), in), 1e-5));
  }
}

}  // namespace
}  // namespace paddle_dp::test
