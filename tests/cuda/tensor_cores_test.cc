// Fused attention and TF32, on a card that has them and on one that does not.
#include <gmock/gmock.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>
#include <paddle_dp/tensor_cores.h>

#include "runtime/kernels/gpu_abilities.h"
#include "runtime/kernels/samples/samples.h"

namespace paddle_dp {
namespace {

class TensorCores : public testing::Test {
 protected:
  void SetUp() override try { card = choose_device(DeviceKind::gpu); } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }

  // Compares the result and its first and second derivatives with the CPU's. Returns whether all went without a
  // fallback.
  bool is_fused_with(const Shape& query, const Shape& key, const std::function<AttentionOptions()>& options) const {
    const auto outcome_on = [&](Device device, DType dtype) {
      Generator rng(1);
      const auto draw = [&](const Shape& shape) { return rng.normal(shape).to(float16).to(dtype).to(device); };
      const std::vector in{Variable::parameter(draw(query)), Variable::parameter(draw(key)),
                           Variable::parameter(draw(key))};
      const Variable result = attention(in[0], in[1], in[2], options());
      const Variable loss = sum(result * draw(result.shape()));
      std::vector outcome = grad(loss, in, {.keep_graph = true});
      outcome.push_back(result);
      outcome.push_back(grad(sum(grad(loss, in, {.create_graph = true})[0] * draw(query)), in)[1]);
      return outcome;
    };
    const int64_t fallbacks = count_of_fallbacks();
    const std::vector actual = outcome_on(card, float16);
    const std::vector expected = outcome_on(cpu, float32);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_EQ(samples::difference_of(actual[i].value(), expected[i].value(), 6e-3), "") << i;
    return count_of_fallbacks() == fallbacks;
  }
  bool is_fused(const Shape& query, const Shape& key, const AttentionOptions& options) const {
    return is_fused_with(query, key, [&] { return options; });
  }
  int generation() const { return gpu_abilities().architecture(card.index) / 10; }

  Device card;
};

TEST_F(TensorCores, AttentionIsFusedOnTheCardsThatCan) {
  const bool can = generation() == 8 || generation() == 9 || generation() == 12;
  EXPECT_EQ(is_fused({2, 4, 9, 16}, {2, 2, 9, 16}, {.causal = true, .window = 4}), can);
  EXPECT_EQ(is_fused({2, 1, 2, 5, 8}, {2, 1, 1, 11, 8}, {.scale = 0.5}), can);
  const Tensor offsets = Tensor::from<int64_t>({0, 3, 3, 4, 6, 9});
  EXPECT_EQ(is_fused({2, 9, 16}, {1, 9, 16}, {.causal = true, .offsets = offsets}), generation() == 9);
  EXPECT_EQ(
      is_fused({2, 9, 16}, {2, 7, 16}, {.offsets = offsets, .key_offsets = Tensor::from<int64_t>({0, 1, 1, 4, 5, 7})}),
      generation() == 9);
}

TEST_F(TensorCores, AttentionThatCudnnWouldGetWrongOrRefuseRunsInTiles) {
  const Shape heads{2, 2, 6, 8};
  const Tensor offsets = Tensor::from<int64_t>({0, 2, 6});
  EXPECT_FALSE(is_fused_with(heads, heads, [] {
    Generator rng(2);
    return AttentionOptions{.dropout = nn::Dropout(0.5, rng)};
  }));
  EXPECT_FALSE(is_fused(heads, heads, {.mask = Tensor::from<int64_t>({1, 0, 1, 1, 1, 0}, {6, 1})}));
  EXPECT_FALSE(is_fused(heads, heads, {.offsets = offsets}));
  EXPECT_FALSE(is_fused({2, 6, 8}, {2, 6, 8}, {.offsets = offsets, .key_offsets = Tensor::from<int64_t>({0, 0, 6})}));
  EXPECT_FALSE(is_fused(heads, {2, 2, 9, 8}, {.causal = true}));
  EXPECT_FALSE(is_fused({2, 2, 6, 12}, {2, 2, 6, 12}, AttentionOptions{}));
}

TEST_F(TensorCores, Float32IsRoundedToTf32OnlyOnRequest) {
  const Tensor fine = Tensor::full({8, 64, 16, 16}, 1 + 0x1p-13, float32, card);
  const Tensor ones = Tensor::ones({64, 64, 1, 1}, float32, card);
  const auto sums = [&] {
    return std::vector{max(matmul(fine.reshape({-1, 64}), ones.reshape({64, 64}))).item(),
                       max(conv2d(fine, ones)).item()};
  };
  const double exact = 64 + 0x1p-7;
  EXPECT_THAT(sums(), testing::Each(exact));
  allow_tf32(true);
  EXPECT_THAT(sums(), testing::Each(has_bfloat16_cores(card) ? 64 : exact));
  allow_tf32(false);
  EXPECT_THAT(sums(), testing::Each(exact));
}

}  // namespace
}  // namespace paddle_dp
