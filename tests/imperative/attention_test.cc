#include <gmock/gmock.h>
#include <paddle_dp/sequence.h>

#include "imperative/autograd/part_context.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

Variable textbook_attention(const Variable& query, const Variable& key, const Variable& value, const Tensor& is_seen) {
  const auto for_each_head = [&](const Variable& x) { return repeat_interleave(x, query.size(-3) / key.size(-3), -3); };
  const Variable scores = einsum("...qw,...kw->...qk", {query, for_each_head(key)}) / std::sqrt(query.size(-1));
  return matmul(softmax(where(is_seen, scores, -INFINITY)), for_each_head(value));
}

TEST(Attention, FollowsTheTextbookAcrossTilesGroupsCachesAndMasks) {
  Generator rng{1};
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t batch = 1 + rng.below(3), key_heads = 1 + rng.below(3), group = 1 + rng.below(3);
    const int64_t queries = 1 + rng.below(trial % 2 == 0 ? 300 : 20), keys = queries + rng.below(2) * rng.below(200);
    AttentionOptions options{.causal = rng.below(3) > 0};
    options.cached = options.causal && rng.below(2) == 0;
    if (rng.below(2) == 0)
      options.mask = less(rng.normal({batch, rng.below(2) == 0 ? 1 : key_heads * group, 1, keys}), 1);
    if (options.causal && trial % 4 < 2) options.window = 1 + trial * trial / 3;
    SCOPED_TRACE(trial);
    const std::vector inputs{Variable::parameter(rng.normal({batch, key_heads * group, queries, 4})),
                             Variable::parameter(rng.normal({batch, key_heads, keys, 4})),
                             Variable::parameter(rng.normal({batch, key_heads, keys, 3}))};
    Tensor is_seen = Tensor::ones({queries, keys}, uint8);
    if (options.causal) is_seen = tril(is_seen, options.cached ? keys - queries : 0).value();
    if (options.window) is_seen = triu(is_seen, (options.cached ? keys - queries : 0) - *options.window + 1);
    const Variable expected =
        textbook_attention(inputs[0], inputs[1], inputs[2], options.mask ? is_seen * options.mask : is_seen);
    const Variable result = attention(inputs[0], inputs[1], inputs[2], options);
    EXPECT_TRUE(is_close(result.value(), expected.value(), 1e-5));
    const Tensor seed = rng.normal(result.shape());
    const std::vector<Variable> gradients = grad(result, inputs, {.seed = seed});
    const std::vector<Variable> expected_gradients = grad(expected, inputs, {.seed = seed});
    for (size_t i = 0; i < inputs.size(); ++i)
      EXPECT_TRUE(is_close(gradients[i].value(), expected_gradients[i].value(), 1e-5));
  }
}

TEST(Attention, AWindowHoldsInHigherDerivatives) {
  const Variable x = Variable::parameter(Generator{1}.normal({2, 140, 4}));
  const Variable total = sum(attention(x, x, x, {.causal = true, .window = 5}));
  EXPECT_TRUE(is_close(grad(total, {x}, {.create_graph = true})[0].value(),
                       grad(total, {x}, {.keep_graph = true})[0].value(), 1e-5));
}

TEST(Attention, PackedSequencesSeeOnlyThemselves) {
  const Variable x = Variable::parameter(Generator{1}.normal({2, 200, 4}));
  std::vector<Variable> each;
  for (const Variable& own : split(x, 1, {3, 0, 150, 47})) each.push_back(attention(own, own, own, {.causal = true}));
  const Variable packed = attention(x, x, x, {.causal = true, .offsets = Tensor::from<int64_t>({0, 3, 3, 153, 200})});
  EXPECT_TRUE(is_close(packed.value(), concat(each, 1).value(), 1e-6));
  EXPECT_TRUE(is_close(grad(sum(packed), {x})[0].value(), grad(sum(concat(each, 1)), {x})[0].value(), 1e-5));
  EXPECT_THAT(error_of([&] { attention(x, x, x, {.offsets = arange(3)}); }),
              testing::HasSubstr("must ascend from 0 to the length of [2, 200, 4]"));
}

TEST(Attention, AMaskHidesAnInfiniteScoreAndMayBeReused) {
  const Tensor ones = Tensor::ones({2, 1});
  EXPECT_EQ(
      attention(ones, Tensor::from<float>({1, INFINITY}, {2, 1}), ones, {.mask = tril(Tensor::ones({2, 2}, uint8))})[0]
          .item(),
      1);
  EXPECT_THAT(error_of([&] { attention(ones, ones, ones, {.mask = (1 - arange(2)) * -10000}); }),
              testing::HasSubstr("negative integers"));

  const Variable x = Variable::parameter(Generator{1}.normal({200, 2}));
  const Tensor mask = Tensor::zeros({200});
  const Variable result = sum(attention(x, x, x, {.mask = mask}));
  mask.fill(-INFINITY);
  EXPECT_TRUE(is_close(grad(result, {x})[0].value(), grad(sum(attention(x, x, x)), {x})[0].value(), 1e-6));
}

TEST(Attention, SixteenBitOperandsHaveFloat32Scores) {
  const Tensor query = Tensor::from<float>({64, 1}, {1, 2});
  const Tensor key = Tensor::from<float>({2048, 1, 2048, 0}, {2, 2});  // The scores are 131073 and 131072.
  for (const DType dtype : {float16, bfloat16}) {
    const Autocast half{dtype};
    EXPECT_NEAR(attention(query, key, Tensor::from<float>({1, 0}, {2, 1}), {.scale = 1}).item(), 0.731, 0.004);
  }
}

TEST(Attention, DropoutFollowsTheSampleWhereverItLies) {
  Generator rng{1};
  const nn::Dropout dropout{0.25, rng};
  const Tensor x = rng.normal({3, 2, 140, 4});
  const auto in_part = [&](const std::vector<int64_t>& samples, const Tensor& input, const Tensor& offsets = {}) {
    PartContext part{.step = 1, .sample_ids = Tensor::from(samples)};
    const PartScope scope(part);
    return attention(input, input, input, {.offsets = offsets, .dropout = dropout}).value();
  };
  const Tensor together = in_part({7, 8, 9}, x);
  EXPECT_FALSE(is_close(together, attention(x, x, x).value(), 0.01));
  EXPECT_TRUE(is_close(in_part({9}, x.slice(0, 2, 1)), together.slice(0, 2, 1), 1e-6));
  EXPECT_TRUE(is_close(in_part({8, 9}, concat({x[1], x[2]}, 1).value(), arange(3) * 140).slice(1, 140, 140),
                       together[2], 1e-6));
  const Tensor ones = Tensor::ones(x.shape());
  EXPECT_NEAR(mean(attention(ones, ones, ones, {.dropout = dropout})).item(), 1, 0.01);
  dropout.eval();
  EXPECT_TRUE(is_close(in_part({7, 8, 9}, x), attention(x, x, x).value(), 0));
}

TEST(Attention, WhatNoQuerySeesGetsNoGradientOnAnyPath) {
  const Variable x = Variable::parameter(Tensor::from<float>({1, NAN}, {2, 1}));
  const Tensor labels = Tensor::from<int64_t>({0, 9});
  for (const bool create_graph : {false, true}) {
    for (const Variable& result :
         {attention(Tensor::ones({1, 1}), x, x, {.causal = true}), nn::cross_entropy(x, labels, {9}).sum(),
          nn::cross_entropy(x, labels, {9, 0.1}).sum()})
      EXPECT_EQ(grad(sum(result), {x}, {.create_graph = create_graph})[0][1].item(), 0);
  }
}

TEST(Rotary, ScoresDependOnlyOnTheDistanceEvenFarOut) {
  const Tensor x = Generator{1}.normal({5, 8});
  for (const bool interleaved : {false, true}) {
    const auto scores_from = [&](int64_t start) {
      const Variable turned = rotary(x, {.positions = arange(5) + start, .interleaved = interleaved});
      return einsum("iw,jw", {turned, turned}).value();
    };
    EXPECT_TRUE(is_close(scores_from(10'000'000), scores_from(0), 1e-6));
  }
  const Tensor turned =
      rotary(Tensor::from<float>({1, 0, 0, 1}, {1, 4}), {.positions = arange(1) + 2, .base = 100}).value();
  EXPECT_TRUE(
      is_close(turned, Tensor::from<double>({std::cos(2), -std::sin(0.2), std::sin(2), std::cos(0.2)}, {1, 4}), 1e-6));
}

}  // namespace
}  // namespace paddle_dp::test
