#include <gmock/gmock.h>
#include <paddle_dp/nn.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> floats_of(const Variable& x) { return x.value().to_vector<float>(); }
Tensor counting(const Shape& shape) { return arange(shape.numel()).to(float32).reshape(shape); }

TEST(Ops, ReductionsTakeAnyAxesOfAnyLayout) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_THAT(floats_of(sum(x, {0, 2})), ElementsAre(14, 22, 30));
  EXPECT_THAT(floats_of(sum(x.permute({2, 1, 0}), {1})), ElementsAre(6, 24, 9, 27));
  EXPECT_THAT(floats_of(max(x.slice(1, 0, 2), {-1})), ElementsAre(1, 3, 7, 9));
  EXPECT_THAT(argmax(Tensor::from<float>({1, 5, 5, NAN, 9, NAN}, {2, 3})).to_vector<int64_t>(), ElementsAre(1, 0));
  EXPECT_EQ(sum(Tensor::full({300}, 255, uint8)).item(), 76500);
  EXPECT_THAT(floats_of(sum(Tensor::empty({0, 2}), {0})), ElementsAre(0, 0));
}

TEST(Ops, LinearAndConvolutionGiveTheTextbookValues) {
  EXPECT_THAT(floats_of(linear(counting({2, 2}), counting({3, 2}), Tensor::from<float>({0, 10, 20}))),
              ElementsAre(1, 13, 25, 3, 23, 43));
  EXPECT_THAT(floats_of(conv2d(counting({1, 1, 3, 3}), counting({1, 1, 2, 2}))), ElementsAre(19, 25, 37, 43));
  EXPECT_THAT(floats_of(max_pool2d(counting({1, 2, 2, 4}), 2)), ElementsAre(5, 7, 13, 15));
  EXPECT_THAT(floats_of(avg_pool2d(counting({1, 1, 2, 2}), 2, {.padding = 1})), ElementsAre(0, 0.25, 0.5, 0.75));
}

TEST(Ops, CrossEntropyIsStableAndLeavesOutIgnoredLabels) {
  const Loss loss =
      nn::cross_entropy(Tensor::from<float>({1000, 1000, 0, 5}, {2, 2}), Tensor::from<int32_t>({1, 7}), {7});
  EXPECT_EQ(loss.count().item(), 1);
  EXPECT_NEAR(loss.item(), std::log(2), 1e-4);
}

TEST(Ops, BagsPoolTheirRowsWithoutPadding) {
  const Tensor ids = Tensor::from<int64_t>({1, 3, 0, 0});
  const Tensor offsets = Tensor::from<int64_t>({0, 3, 3, 4});
  const Variable table = counting({4, 1}) + 1;
  EXPECT_THAT(floats_of(embedding_bag(table, ids, offsets)), ElementsAre(7, 0, 1));
  EXPECT_THAT(floats_of(embedding_bag(table, ids, offsets, {BagPooling::mean, 0})), ElementsAre(3, 0, 0));
}

TEST(Ops, AnEmptyBatchGivesZeroGradients) {
  Generator rng{1};
  const nn::Sequential net{nn::Conv2d{1, 2, 3, rng}, nn::MaxPool2d{2}, nn::Dropout{0.5, rng}, nn::Flatten{},
                           nn::Linear{2, 3, rng}};
  nn::cross_entropy(net(Tensor::empty({0, 1, 4, 4})), Tensor::empty({0}, int64)).backward();
  for (const Variable& parameter : net.parameters())
    EXPECT_TRUE(is_close(parameter.grad(), Tensor::zeros(parameter.shape()), 0));
}

TEST(Ops, MisfitsNameTheOpAndTheValues) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(error_of([&] { x + counting({2}); }), "add: the shapes [2, 3] and [2] do not broadcast");
  EXPECT_EQ(error_of([&] { matmul(x, x); }), "matmul: the shapes [2, 3] and [2, 3] do not fit");
  EXPECT_THAT(error_of([&] { linear(x, x.to(float64)); }), AllOf(HasSubstr("linear"), HasSubstr("float64[2, 3]")));
  EXPECT_THAT(error_of([&] {
                conv2d(counting({1, 2, 3, 3}), counting({1, 1, 2, 2}));
              }),
              HasSubstr("conv2d: the input [1, 2, 3, 3]"));
  EXPECT_THAT(error_of([&] {
                nn::cross_entropy(x, Tensor::from<int64_t>({0, 3}));
              }),
              HasSubstr("the label 3 is outside the 3 classes"));
  EXPECT_EQ(error_of([&] { embedding(x, Tensor::from<int64_t>({-1})); }),
            "embedding: the index -1 is outside a table of 2 rows, for float32[2, 3] on cpu");
  EXPECT_THAT(error_of([&] { gather(x, 1, Tensor::from<int64_t>({3}, {1, 1})); }), HasSubstr("the index 3 is outside"));
  EXPECT_THAT(error_of([&] {
                embedding_bag(x, arange(2), Tensor::from<int64_t>({0, 3}));
              }),
              HasSubstr("offsets must ascend"));
}

TEST(Ops, EveryMisfitStartsWithTheOpAndHasTheShape) {
  const Tensor x = counting({2, 3});
  const Tensor far = Tensor::from<int64_t>({5});
  const std::map<std::string, std::function<void()>> misfits{
      {"sum", [&] { sum(x, 2); }},
      {"softmax", [&] { softmax(x, 2); }},
      {"log_softmax", [&] { log_softmax(x, 2); }},
      {"log_sum_exp", [&] { log_sum_exp(x, 2); }},
      {"cumsum", [&] { cumsum(x, 2); }},
      {"sort", [&] { sort(x, 2); }},
      {"topk", [&] { topk(x, 4); }},
      {"flatten", [&] { flatten(x, 2); }},
      {"squeeze", [&] { squeeze(x, 2); }},
      {"unsqueeze", [&] { unsqueeze(x, 3); }},
      {"transpose", [&] { transpose(x, 0, 2); }},
      {"slice", [&] { slice(x, 1, -4, 1); }},
      {"split",
       [&] {
         split(x, 1, {4, -1});
       }},
      {"concat",
       [&] {
         concat({x, x}, 2);
       }},
      {"stack",
       [&] {
         stack({x, far}, 0);
       }},
      {"flip", [&] { flip(x, 2); }},
      {"repeat", [&] { repeat(x, {2}); }},
      {"repeat_interleave", [&] { repeat_interleave(x, 2, 2); }},
      {"pad",
       [&] {
         pad(x, {3, 0}, {PadMode::reflect});
       }},
      {"index_select", [&] { index_select(x, 1, far); }},
      {"masked_select", [&] { masked_select(x, arange(2)); }},
      {"gather", [&] { gather(x, 2, far); }},
      {"scatter", [&] { scatter(x, 0, far, 1); }},
      {"one_hot",
       [&] {
         one_hot(arange(6).reshape({2, 3}), 2);
       }},
      {"einsum",
       [&] {
         einsum("ij,ij", {x, x.transpose(0, 1)});
       }},
      {"conv1d", [&] { conv1d(x, x); }},
      {"conv3d", [&] { conv3d(x, x); }},
      {"conv_transpose2d", [&] { conv_transpose2d(x, x); }},
      {"interpolate", [&] { interpolate(x, {2}); }},
      {"group_norm", [&] { group_norm(x, 2); }},
      {"instance_norm", [&] { instance_norm(x); }},
      {"rms_norm", [&] { rms_norm(x, far); }},
      {"rotary", [&] { rotary(x); }},
      {"attention", [&] { attention(x, x, far); }},
      {"cross_entropy", [&] { nn::cross_entropy(x, far); }},
      {"kl_divergence", [&] { nn::kl_divergence(x, far); }},
  };
  for (const auto& [op, misfit] : misfits)
    EXPECT_THAT(error_of(misfit), AllOf(testing::StartsWith(op + ": "), HasSubstr("[2, 3]")));
}

TEST(Ops, RearrangeAsTheirNamesakesInPyTorchDo) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(floats_of(pad(x[0], {2, 1}, {PadMode::reflect})), ElementsAre(2, 1, 0, 1, 2, 1));
  EXPECT_THAT(floats_of(pad(x[0], {2, 1}, {PadMode::replicate})), ElementsAre(0, 0, 0, 1, 2, 2));
  EXPECT_THAT(floats_of(pad(x[0], {2, 1}, {PadMode::circular})), ElementsAre(1, 2, 0, 1, 2, 0));
  EXPECT_THAT(floats_of(pad(x, {-2, 1, 1, 0}, {.value = 9})), ElementsAre(9, 9, 2, 9, 5, 9));
  EXPECT_THAT(floats_of(repeat(flip(x, 1)[0], {2})), ElementsAre(2, 1, 0, 2, 1, 0));
  EXPECT_THAT(floats_of(repeat_interleave(x[0], 2, 0)), ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_THAT(floats_of(triu(x, 1) - tril(x, -1)), ElementsAre(0, 1, 2, -3, 0, 5));
  EXPECT_THAT(floats_of(masked_select(x, not_equal(x, 4) * greater(x, 1))), ElementsAre(2, 3, 5));
  EXPECT_THAT(floats_of(one_hot(arange(2) * 2, 3)), ElementsAre(1, 0, 0, 0, 0, 1));
  EXPECT_THAT(floats_of(scatter(x[0], 0, Tensor::ones({2}, int64), x[1])), ElementsAre(0, 7, 2));
  EXPECT_THAT(floats_of(scatter(x[0], 0, Tensor::ones({2}, int64), x[1], {Repeats::last})), ElementsAre(0, 4, 2));
  EXPECT_THAT(floats_of(interpolate(counting({1, 1, 2}), {4}, {Interpolation::bilinear})),
              ElementsAre(0, 0.25, 0.75, 1));
  EXPECT_THAT(floats_of(interpolate(counting({1, 1, 2}), {5})), ElementsAre(0, 0, 0, 1, 1));
  EXPECT_THAT(floats_of(einsum("ii", {counting({3, 3})})), ElementsAre(12));
  EXPECT_THAT(floats_of(einsum("ba,bc", {x, x.slice(1, 0, 1)})), ElementsAre(9, 12, 15));
  EXPECT_THAT(floats_of(round(x * 0.5)), ElementsAre(0, 0, 1, 2, 2, 2));
  EXPECT_THAT(floats_of(variance(x, 1, {.correction = 1})), ElementsAre(1, 1));
  EXPECT_THAT(floats_of(variance(x, 1, {1})), ElementsAre(1, 1));
  const Tensor ties = Tensor::from<float>({1, NAN, 3, 1, -INFINITY});
  EXPECT_THAT(floats_of(sort(ties).indices), ElementsAre(4, 0, 3, 2, 1));
  EXPECT_THAT(floats_of(topk(ties, 3).indices), ElementsAre(1, 2, 0));
}

TEST(Ops, AVolumeOfOnesCountsWhatEachWindowCovers) {
  const Tensor volume = Tensor::ones({1, 1, 3, 1, 2});
  const Tensor window = counting({1, 1, 2, 1, 2});
  EXPECT_THAT(floats_of(conv3d(volume, window, {}, {.padding = {1, 0, 0}})), ElementsAre(5, 6, 6, 1));
  EXPECT_THAT(floats_of(conv_transpose3d(volume.slice(4, 0, 1), window)), ElementsAre(0, 1, 2, 4, 2, 4, 2, 3));
}

TEST(Losses, WeighSmoothAndCountAsPyTorchDoes) {
  const Variable logits = log(Tensor::from<float>({0.5, 0.5, 0.25, 0.75}, {2, 2}));
  const Tensor weights = Tensor::from<float>({0.25, 0.5});
  const double half = std::log(2), quarter = std::log(4), rest = std::log(4 / 3.0);
  EXPECT_NEAR(nn::cross_entropy(logits, arange(2), {.class_weights = weights}).item(), (half + 2 * rest) / 3, 1e-6);
  const double smoothed = (half + 0.1 * quarter + 0.9 * rest) / 2;
  EXPECT_NEAR(nn::cross_entropy(logits, arange(2), {.label_smoothing = 0.2}).item(), smoothed, 1e-6);
  EXPECT_NEAR(nn::cross_entropy(logits, one_hot(arange(2), 2) * 0.8 + 0.1).item(), smoothed, 1e-6);
  EXPECT_NEAR(nn::kl_divergence(logits, one_hot(arange(2), 2)).item(), (half + rest) / 2, 1e-6);
}

TEST(Module, NamesItsPartsAndListsEveryMisfit) {
  Generator rng{1};
  const nn::Sequential net{{"fc", nn::Linear{2, 3, rng}}, nn::Relu{}, nn::Linear{3, 1, rng, {.bias = false}}};
  EXPECT_THAT(net.state(), ElementsAre(testing::Key("2.weight"), testing::Key("fc.bias"), testing::Key("fc.weight")));
  const NamedTensors before = copy_of(net.state());
  EXPECT_THAT(
      error_of([&] {
        net.load_state({{"fc.bias", counting({3})}, {"fc.weight", counting({2, 3})}, {"other", counting({1})}});
      }),
      AllOf(HasSubstr("missing: 2.weight"), HasSubstr("wrong shape: fc.weight is [2, 3]"), HasSubstr("extra: other")));
  EXPECT_TRUE(is_close(net.state(), before, 0));
}

TEST(Dropout, DropsAtItsRateOnlyWhileTraining) {
  Generator rng{1};
  const nn::Sequential net{nn::Dropout{0.25, rng}};
  const Tensor ones = Tensor::full({20000}, 1);
  const Variable dropped = net(ones);
  EXPECT_NEAR(mean(equal(dropped, scalar_like(ones, 0))).item(), 0.25, 0.01);
  EXPECT_NEAR(mean(dropped).item(), 1, 0.02);
  EXPECT_FALSE(is_close(net(ones).value(), dropped.value(), 0));
  net.eval();
  EXPECT_TRUE(is_close(net(ones).value(), ones, 0));
}

}  // namespace
}  // namespace paddle_dp::test
