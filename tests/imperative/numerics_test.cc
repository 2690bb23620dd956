// The right values where terms are large, many, masked, narrow or integers.
#include <numbers>

#include <gmock/gmock.h>
#include <paddle_dp/nn.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<int64_t> integers_of(const Variable& x) {
  EXPECT_FALSE(is_floating(x.dtype()));
  return x.value().to_vector<int64_t>();
}

TEST(FusedRelu, GivesWhatASeparateOneGivesOnNanAndInfinity) {
  for (const double poison : {NAN, INFINITY, -INFINITY}) {
    for (const auto& [channels, dtype] : {std::pair{1, float32}, {16, float32}, {16, bfloat16}, {3, float64}}) {
      Generator rng{1};
      const Tensor x = rng.normal({2, channels, 6, 6}).to(dtype);
      x[1][0][2][3].fill(poison);
      const auto expect_same = [](const Variable& fused, const Variable& plain) {
        const Variable separate = relu(plain);
        EXPECT_EQ(sum(equal(fused, separate) + not_equal(fused, fused) * not_equal(separate, separate)).item(),
                  fused.value().numel());
      };
      const Tensor filters = rng.normal({16, channels, 3, 3}).to(dtype);
      expect_same(conv2d(x, filters, {}, {.padding = 1, .activation = Activation::relu}),
                  conv2d(x, filters, {}, {.padding = 1}));
      const Tensor matrix = rng.normal({16, 6}).to(dtype);
      expect_same(linear(x, matrix, {}, Activation::relu), linear(x, matrix));
      expect_same(nn::BatchNorm(channels, {.activation = Activation::relu})(x), nn::BatchNorm(channels)(x));
    }
  }
}

TEST(LargeOffsets, EqualLogitsGiveLogTwo) {
  const Variable x = Variable::parameter(Tensor::full({1, 2}, 1e8));
  for (const Loss& loss : {nn::cross_entropy(x, arange(1)), nn::cross_entropy(x, Tensor::from<float>({1, 0}, {1, 2})),
                           nn::nll_loss(log_softmax(x), arange(1))}) {
    EXPECT_NEAR(loss.item(), std::numbers::ln2, 1e-6);
    EXPECT_THAT(grad(loss.sum(), {x})[0].value().to_vector<float>(),
                ElementsAre(testing::FloatEq(-0.5), testing::FloatEq(0.5)));
  }
  EXPECT_THAT(grad(sum(log_sum_exp(x)), {x})[0].value().to_vector<float>(), Each(0.5));
  EXPECT_NEAR(nn::binary_cross_entropy_with_logits(Tensor::full({1}, 20), Tensor::ones({1})).item() / std::exp(-20), 1,
              1e-6);
}

TEST(LongSums, KeepTheAccuracyOfFloat32) {
  constexpr int64_t count = 3'000'000;
  const Tensor tenths = Tensor::full({count, 2}, 0.1);
  const Tensor ones = Tensor::ones({count, 2});
  const Tensor zeros = Tensor::zeros({count}, int64);
  const Variable table = Variable::parameter(Tensor::ones({1, 2}));
  const Variable filter = Variable::parameter(Tensor::ones({2, 2, 1, 1}));
  const Tensor images = tenths.reshape({30, 100, 1000, 2}).permute({0, 3, 1, 2});
  const std::map<std::string, Variable> sums{
      {"rows", sum(tenths, 0)},
      {"all", sum(tenths) / 2},
      {"cumsum", cumsum(tenths, 0)[-1]},
      {"matmul", matmul(tenths.transpose(0, 1), ones)},
      {"dot", matmul(tenths.reshape({-1}), ones.reshape({-1})) / 2},
      {"bag", embedding_bag(tenths, zeros, Tensor::from<int64_t>({0, count}))},
      {"embedding", grad(sum(embedding(table, zeros) * 0.1), {table})[0]},
      {"filter", grad(sum(conv2d(images, filter)), {filter})[0]},
      {"pool", adaptive_avg_pool2d(images.reshape({1, 1, 2000, 3000}), 1) * count},
      {"softmax", 0.1 / softmax(tenths, 0)[0]},
      {"attention", attention(ones.slice(0, 0, 1), ones, tenths) * count}};
  for (const auto& [name, total] : sums)
    EXPECT_TRUE(is_close(total.value(), Tensor::full(total.shape(), 0.1 * count), 2e-5)) << name;
}

TEST(LongSums, AFiltersGradientIsRightWhereverItsPositionsAreCut) {
  Generator rng{1};
  for (const Shape& shape : {Shape{3, 2, 400, 300}, Shape{1, 1, 1, 300'001}, Shape{70, 1, 40, 50}}) {
    const Tensor x = rng.normal(shape, 1);
    const auto gradient_in = [&](DType dtype) {
      const Variable filter = Variable::parameter(Tensor::ones({2, shape[1], 1 + shape[1], 3}, dtype));
      return grad(sum(pow(conv2d(x.to(dtype), filter, {}, {{1, shape[0] == 1 ? 2 : 1}, {shape[1], 2}, {1, 2}}), 2)),
                  {filter})[0]
          .value();
    };
    EXPECT_TRUE(is_close(gradient_in(float32), gradient_in(float64), 2e-5)) << to_string(shape);
  }
}

TEST(Masks, TermsOfMinusInfinityGiveFiniteValuesAndZeroGradients) {
  const Variable x =
      Variable::parameter(Tensor::from<float>({-INFINITY, 1, 2, -INFINITY, -INFINITY, -INFINITY}, {2, 3}));
  const Tensor shares = Tensor::from<float>({0, 0.5, 0.5, 0, 0, 0}, {2, 3});
  const Tensor labels = Tensor::from<int64_t>({1, 7});
  const std::map<std::string, std::function<Variable()>> results{
      {"log_sum_exp", [&] { return log_sum_exp(log_sum_exp(x)); }},
      {"softmax", [&] { return softmax(x) * arange(3); }},
      {"log_softmax", [&] { return exp(log_softmax(x)) * arange(3); }},
      {"cross_entropy", [&] { return nn::cross_entropy(x, labels, {7}).sum(); }},
      {"smoothed",
       [&] {
         return nn::cross_entropy(x, labels, {7, 0.1, shares[0]}).sum();
       }},
      {"soft", [&] { return nn::cross_entropy(x, shares).sum(); }},
      {"kl_divergence", [&] { return nn::kl_divergence(log_softmax(x), shares).sum(); }},
      {"kl_of_logarithms", [&] { return nn::kl_divergence(shares, log_softmax(x), {true}).sum(); }},
      {"binary", [&] { return nn::binary_cross_entropy_with_logits(x, shares).sum(); }},
      {"maximum", [&] { return maximum(x, 0) + max(x) + clamp(x, 0, 5); }},
      {"activations", [&] { return relu(x) + silu(x) + gelu(x) + gelu_tanh(x) + softplus(x) + sigmoid(x) + tanh(x); }}};
  for (const auto& [name, result] : results) {
    for (const bool create_graph : {false, true}) {
      const Variable total = sum(result());
      const Variable gradient = grad(total, {x}, {.create_graph = create_graph})[0];
      EXPECT_TRUE(std::isfinite(total.item() + sum(gradient).item())) << name;
      EXPECT_THAT(masked_select(gradient, equal(x, -INFINITY)).value().to_vector<float>(), Each(0)) << name;
    }
  }
}

TEST(Masks, AHiddenKeyMayHoldAnything) {
  Generator rng{1};
  const Variable query = Variable::parameter(rng.normal({2, 3, 4}));
  const Variable cache = Variable::parameter(rng.normal({1, 5, 4}));
  cache.value()[0][3].fill(NAN), cache.value()[0][4].fill(INFINITY);
  const Variable used = slice(cache, 1, 0, 3);
  const Variable expected = attention(query, used, used);
  for (const Tensor& mask : {less(arange(5), 3), where(less(arange(5), 3), 0.0, -INFINITY).value()}) {
    const Variable result = attention(query, cache, cache, {.mask = mask});
    EXPECT_TRUE(is_close(result.value(), expected.value(), 1e-6));
    for (const Variable& input : {query, cache})
      EXPECT_TRUE(is_close(grad(sum(result), {input}, {.keep_graph = true})[0].value(),
                           grad(sum(expected), {input}, {.keep_graph = true})[0].value(), 1e-6));
  }
}

TEST(Integers, StayExact) {
  constexpr int64_t large = (int64_t{1} << 60) + 1;
  const Variable ids = Tensor::from<int64_t>({large, -3});
  EXPECT_THAT(integers_of(ids + 1), ElementsAre(large + 1, -2));
  EXPECT_THAT(integers_of(large - ids * 2), ElementsAre(-large, large + 6));
  EXPECT_THAT(integers_of(abs(-ids) + relu(ids) + sign(ids) + floor(ids) - round(ids)), ElementsAre(2 * large + 1, 2));
  EXPECT_THAT(integers_of(pow(ids[1], 39)), ElementsAre(-4'052'555'153'018'976'267));
  EXPECT_THAT(integers_of(clamp(ids, -1.0, INFINITY)), ElementsAre(large, -1));
  EXPECT_THAT(integers_of(where(Tensor::from<float>({0.5, 0}), ids, large - 1)), ElementsAre(large, large - 1));
  EXPECT_THAT(integers_of(equal(ids, large - 1) + less(ids, -2.5)), ElementsAre(0, 1));
  EXPECT_THAT(integers_of(cumsum(ids, 0) + product(ids) + max(ids)), ElementsAre(-large, -large - 3));
  EXPECT_THAT(integers_of(scatter_add(ids, 0, Tensor::zeros({2}, int64), ids)), ElementsAre(2 * large - 3, -3));
  EXPECT_THAT(integers_of(scatter(ids, 0, arange(2), flip(ids, 0))), ElementsAre(-3, large));
  EXPECT_THAT(integers_of(sort(concat({ids, ids - 1}, 0)).values), ElementsAre(-4, -3, large - 1, large));
  EXPECT_THAT(integers_of(einsum("i,i", {ids, ids * 0 + 1})), ElementsAre(large - 3));
  EXPECT_THAT(integers_of(pad(ids, {-1, 1}, {.value = large})), ElementsAre(-3, large));
  EXPECT_EQ(variance(Tensor::from<int64_t>({123456789, 123456791})).item(), 1);
}

TEST(Integers, PromoteAsInPyTorch) {
  const Tensor ids = Tensor::ones({1}, int32);
  const Tensor mask = less(ids, 2);
  EXPECT_THAT(
      (std::vector{(ids + 1).dtype(), (ids * 2.0).dtype(), (ids / 2).dtype(), (1 - mask).dtype(), (ids + mask).dtype(),
                   (ids.to(float16) * 2.5).dtype(), where(mask, mask, 7).dtype(), where(mask, 1, 0.5).dtype()}),
      ElementsAre(int32, float32, float32, int64, int32, float16, uint8, float32));
  EXPECT_THAT(integers_of(mask - 300), ElementsAre(-299));
  EXPECT_THAT(integers_of(greater(mask, 257) + less(mask, -1)), ElementsAre(0));
  EXPECT_THAT(integers_of(clamp(mask, -5, 256)), ElementsAre(1));
}

TEST(Integers, ANumberThatDoesNotFitIsRefused) {
  const Tensor ids = Tensor::ones({1}, int32);
  constexpr int64_t large = int64_t{1} << 40;
  EXPECT_THAT(error_of([&] { ids + large; }), HasSubstr("add: int32 cannot hold the number 1099511627776"));
  EXPECT_THAT(error_of([&] { where(ids, ids, large); }), HasSubstr("where: int32 cannot hold"));
  EXPECT_THAT(error_of([&] { pad(ids, {1, 1}, {.value = 0.5}); }), HasSubstr("cannot hold the number 0.5"));
  EXPECT_THAT(error_of([&] { scatter(ids, 0, ids - 1, large); }), HasSubstr("scatter: int32 cannot hold"));
  EXPECT_THAT(error_of([&] { ids.to(uint8) += 256; }), HasSubstr("cannot hold the number 256"));
  EXPECT_THAT(error_of([&] { Tensor::full({1}, -1, uint8); }), HasSubstr("-1"));
  EXPECT_THAT(error_of([&] { ids.fill(NAN); }), HasSubstr("nan"));
}

TEST(Integers, AMeanDoesNotWrapWhereTheSumWould) {
  EXPECT_EQ(mean(Tensor::full({4}, int64_t{1} << 62, int64)).item(), 0x1p62);
}

TEST(Nan, WinsAsABoundOfAClamp) {
  const Tensor x = Tensor::from<float>({1, 5});
  const Tensor bound = Tensor::from<float>({NAN, 2});
  EXPECT_THAT(clamp(x, bound, 9).value().to_vector<float>(), ElementsAre(testing::IsNan(), 5));
  EXPECT_THAT(clamp(x, 0, bound).value().to_vector<float>(), ElementsAre(testing::IsNan(), 2));
}

TEST(Nan, ReachesTheGradientOfAnExtreme) {
  const Variable x = Variable::parameter(Tensor::from<float>({1, NAN, 3, 4}, {2, 2}));
  const auto gradient_of = [&](const Variable& y) { return grad(sum(y), {x})[0].value().to_vector<float>(); };
  EXPECT_THAT(gradient_of(max(x, 1)), ElementsAre(testing::IsNan(), testing::IsNan(), 0, 1));
  EXPECT_THAT(gradient_of(min(x, 1)), ElementsAre(testing::IsNan(), testing::IsNan(), 1, 0));
}

TEST(Nan, NeitherLeavesNorEntersThePaddingRowOfABag) {
  const Variable table = Variable::parameter(Tensor::from<float>({NAN, 2, 4}, {3, 1}));
  const Tensor ids = Tensor::from<int64_t>({0, 1, 0, 2, 0, 2});
  const Tensor offsets = Tensor::from<int64_t>({0, 4, 5, 6});
  const Variable sums = embedding_bag(table, ids, offsets, {BagPooling::sum, 0});
  EXPECT_THAT(sums.value().to_vector<float>(), ElementsAre(6, 0, 4));
  EXPECT_THAT(embedding_bag(table, ids, offsets, {BagPooling::mean, 0}).value().to_vector<float>(),
              ElementsAre(3, 0, 4));
  sums.backward({.seed = Tensor::from<float>({1, NAN, 1}, {3, 1})});
  EXPECT_THAT(table.grad().to_vector<float>(), ElementsAre(0, 1, 2));
}

TEST(Padding, AMirrorShowsWhatIsCroppedAtTheOtherEnd) {
  EXPECT_THAT(integers_of(pad(arange(4), {3, -1}, {PadMode::reflect})), ElementsAre(3, 2, 1, 0, 1, 2));
  EXPECT_THAT(integers_of(pad(arange(4), {-2, 3}, {PadMode::reflect})), ElementsAre(2, 3, 2, 1, 0));
}

}  // namespace
}  // namespace paddle_dp::test
