#include <gtest/gtest.h>
#include <paddle_dp/sequence.h>

#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// The most that `work` has held at once, or more: freed blocks stay in the cache.
int64_t bytes_taken_by(const std::function<void()>& work) {
  empty_cache(cpu);
  work();
  return memory_use(cpu).cached_bytes;
}

TEST(Attention, LongSequencesMatchThePlainFormula) {
  const Variable x = Variable::parameter(Generator{1}.normal({2, 300, 4}));
  const Tensor seed = Generator{2}.normal(x.shape());
  const Variable fused = attention(x, x * 2, x + 1, {.causal = true});
  const Variable scores = matmul(x, transpose(x * 2, 1, 2)) / 2;
  const Variable plain =
      matmul(softmax(where(less(unsqueeze(arange(300), 1), arange(300)), scalar_like(x, -INFINITY), scores)), x + 1);
  EXPECT_TRUE(is_close(fused.value(), plain.value(), 1e-5));
  EXPECT_TRUE(is_close(grad(fused, {x}, {seed})[0].value(), grad(plain, {x}, {seed})[0].value(), 1e-5));
}

TEST(Attention, MemoryGrowsLinearlyWithLength) {
  const auto bytes_for = [](int64_t length) {
    const Variable x = Variable::parameter(Tensor::zeros({1, length, 4}));
    return bytes_taken_by([&] { sum(attention(x, x, x)).backward(); });
  };
  EXPECT_LE(bytes_for(2048), 5 * bytes_for(512));
}

TEST(Recompute, KeepsLessAndReplaysDropoutButNotRunningStatistics) {
  Generator rng{1};
  const nn::BatchNorm norm(32);
  const nn::Sequential block{norm, nn::Linear{32, 512, rng}, nn::Tanh{}, nn::Dropout{0.5, rng}};
  const Variable gain = Variable::parameter(Tensor::full({}, 1));
  const Tensor x = rng.normal({64, 32}, 1);
  const int64_t before = memory_use(cpu).live_bytes;
  const Variable total = recompute([=] { return sum(block(x)) * gain; });
  EXPECT_LT(memory_use(cpu).live_bytes - before, 64 * 512);
  total.backward();
  EXPECT_EQ(gain.grad().item(), total.item());
  EXPECT_TRUE(is_close(norm.running_mean.value(), (mean(x, {0}) * 0.1).value(), 1e-6));
}

}  // namespace
}  // namespace paddle_dp::test
