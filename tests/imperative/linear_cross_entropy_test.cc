#include <gmock/gmock.h>
#include <paddle_dp/nn.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

TEST(LinearCrossEntropy, IsTheLossOfALinearLayerInAnyNumberOfBlocks) {
  Generator rng{1};
  for (const int64_t rows : {0, 3, 600}) {
    for (const std::optional<DType> half : {std::optional<DType>(), std::optional(float16)}) {
      SCOPED_TRACE(rows);
      const std::vector inputs{Variable::parameter(rng.normal({rows, 4})), Variable::parameter(rng.normal({1030, 4})),
                               Variable::parameter(rng.normal({1030}))};
      const Tensor labels = maximum(rng.uniform({rows}, -100, 1030).to(int64), -1).value();
      const Autocast cast(half);
      const Loss fused = nn::linear_cross_entropy(inputs[0], inputs[1], inputs[2], labels, -1);
      const Loss plain = nn::cross_entropy(linear(inputs[0], inputs[1], inputs[2]), labels, {.ignored_label = -1});
      EXPECT_EQ(fused.count().item(), plain.count().item());
      const auto outcome = [&](const Loss& loss) {
        NamedTensors all{{"sum", loss.sum().value()}};
        for (const Variable& first : grad(loss.sum() * 3, inputs, {.keep_graph = true}))
          all[std::to_string(all.size())] = first.value();
        if (half || rows > 3) return all;
        const Variable slope = grad(loss.sum(), inputs, {.create_graph = true})[0];
        all["second"] = grad(sum(slope * slope), inputs)[1].value();
        return all;
      };
      EXPECT_TRUE(is_close(outcome(fused), outcome(plain), half ? 5e-3 : 1e-5));
    }
  }
}

TEST(LinearCrossEntropy, ATableThatIsAlsoTheHeadGetsBothGradients) {
  Generator rng{2};
  const Variable table = Variable::parameter(rng.normal({1030, 4}));
  const Tensor ids = Tensor::from<int64_t>({7, 3, 7}), labels = Tensor::from<int64_t>({3, 1029, 0});
  const auto loss = [&] { return nn::linear_cross_entropy(embedding(table, ids), table, {}, labels).sum(); };
  const Tensor once = grad(loss(), {table})[0].value();
  for (int times = 1; times <= 2; ++times) {
    loss().backward();
    EXPECT_TRUE(is_close(table.grad(), once * times, 1e-6));
  }
  EXPECT_THAT(error_of([&] { nn::linear_cross_entropy(embedding(table, ids), table, {}, labels + 1); }),
              testing::HasSubstr("1030"));
}

}  // namespace
}  // namespace paddle_dp::test
