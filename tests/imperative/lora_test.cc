#include <gmock/gmock.h>
#include <paddle_dp/lora.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/sequence.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

// It uses a Linear in each way that the library's layers do.
struct AdaptedNet : nn::Module {
  explicit AdaptedNet(Generator rng = Generator{1})
      : table(add_module("table", nn::Embedding{9, 8, rng, {.sparse = false}})),
        block(add_module("block", nn::TransformerBlock{8, 2, rng})),
        cross(add_module("cross", nn::MultiHeadAttention{8, 2, rng})),
        last(add_module("last", nn::Linear{8, 8, rng, {.activation = Activation::relu}})) {}

  Variable operator()() const {
    const Variable x = table(Tensor::from<int64_t>({1, 5, 8, 2, 0, 3}, {2, 3}));
    return last(cross(block(x), x));
  }

  nn::Embedding table;
  nn::TransformerBlock block;
  nn::MultiHeadAttention cross;
  nn::Linear last;
};

void randomise_adapters(const nn::Module& net) {
  Generator rng{5};
  for (const auto& [name, tensor] : net.state()) {
    if (nn::is_lora_name(name)) tensor.copy_from(rng.normal(tensor.shape(), 0, 0.2));
  }
}

TEST(Lora, StartsAsTheModelAndTrainsOnlyTheAdaptersOfItsTargets) {
  const AdaptedNet net;
  const Tensor before = net().value();
  Generator rng{2};
  EXPECT_THAT(error_of([&] { nn::add_lora(net, {.targets = {"kv"}}, rng); }),
              HasSubstr("'kv' is the name of no Linear"));
  nn::add_lora(net, {.rank = 2, .targets = {"cross.qkv", "up"}}, rng);
  EXPECT_TRUE(is_close(net().value(), before, 1e-6));
  sum(net()).backward();
  std::vector<std::string> trained;
  for (const auto& [name, parameter] : net.named_parameters()) {
    if (parameter.grad()) trained.push_back(name + to_string(parameter.shape()));
  }
  EXPECT_THAT(trained, testing::ElementsAre("block.up.lora_A.weight[2, 8]", "block.up.lora_B.weight[32, 2]",
                                            "cross.qkv.lora_A.weight[2, 8]", "cross.qkv.lora_B.weight[24, 2]"));
  EXPECT_THAT(error_of([&] { nn::add_lora(net, {}, rng); }), HasSubstr("has an adapter already"));
}

TEST(Lora, GivesTheResultsAndGradientsOfTheMergedModel) {
  const AdaptedNet net, merged;
  Generator rng{2};
  nn::add_lora(net, {.rank = 2, .alpha = 6}, rng);
  randomise_adapters(net);
  merged.load_state(nn::merged_state(net));
  EXPECT_TRUE(is_close(net().value(), merged().value(), 1e-5));
  sum(net()).backward();
  sum(merged()).backward();
  const auto by_name = [](const nn::Module& model) {
    const nn::NamedVariables all = model.named_parameters();
    return std::map(all.begin(), all.end());
  };
  const auto own = by_name(net), whole = by_name(merged);
  for (const std::string& layer : nn::linear_layers(net)) {
    const Variable expected =
        matmul(transpose(own.at(layer + ".lora_B.weight"), 0, 1), whole.at(layer + ".weight").grad());
    EXPECT_TRUE(is_close(own.at(layer + ".lora_A.weight").grad(), (expected * 3).value(), 1e-5)) << layer;
  }
}

TEST(Lora, MatricesIn16BitsGiveTheSameBitsAndBackwardKeepsNoWideCopy) {
  const auto run = [](bool narrows, std::optional<DType> half) {
    const AdaptedNet net;
    net.to(bfloat16);
    net.to(float32);
    Generator rng{2};
    nn::add_lora(net, {.rank = 2}, rng);
    randomise_adapters(net);
    for (const Variable& parameter : net.parameters()) {
      if (narrows && !parameter.requires_grad() && parameter.rank() == 2) nn::store_in_16_bits(parameter, bfloat16);
    }
    const Autocast cast(half);
    const int64_t before = memory_use(cpu).live_bytes;
    const Variable output = sum(net());
    const int64_t kept = memory_use(cpu).live_bytes - before;
    output.backward();
    return std::pair(net.parameters()[5].grad(), kept);
  };
  for (const std::optional<DType> half : {std::optional<DType>{}, std::optional(float16)}) {
    const auto [expected, kept_by_wide] = run(false, half);
    const auto [gradient, kept] = run(true, half);
    EXPECT_TRUE(is_close(gradient, expected, 0));
    EXPECT_LE(kept, kept_by_wide);
  }
}

}  // namespace
}  // namespace paddle_dp::test
