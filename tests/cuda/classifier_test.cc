// `linear_cross_entropy` on a card, which pads the classes and keeps the ignored rows.
#include <gmock/gmock.h>
#include <paddle_dp/nn.h>

#include "runtime/kernels/matmul.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

class ClassifierOnACard : public testing::Test {
 protected:
  static constexpr int64_t classes = 1031, ignored = -100;

  void SetUp() override try { card = choose_device(DeviceKind::gpu); } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }

  // One row is ignored, and holds NaNs.
  static NamedTensors outcome_on(Device device, std::optional<DType> half, int64_t last_label = classes - 1) {
    Generator rng{1};
    const Tensor x = rng.normal({8, 16});
    x.slice(0, 2, 1).fill(NAN);
    std::vector<Variable> inputs;
    for (const Tensor& value : {x, rng.normal({classes, 16}, 0, 0.2), rng.normal({classes})})
      inputs.push_back(Variable::parameter(value.to(device)));
    const Tensor labels = Tensor::from<int64_t>({0, 5, ignored, 1024, 7, 7, 600, last_label});
    const Autocast cast(half);
    const Loss loss = nn::linear_cross_entropy(inputs[0], inputs[1], inputs[2], labels, ignored);
    NamedTensors all{{"mean", loss.mean().value()}};
    for (const Variable& gradient : grad(loss.sum(), inputs)) all[std::to_string(all.size())] = gradient.value();
    return all;
  }

  Device card;
};

// While one exists, it notes the sizes and leading dimensions of the card's products of this kind.
template <class Product>
struct ProductSpy {
  ProductSpy() {
    real = reinterpret_cast<Kernel<Product>>(detail::kernel_row<Product>()[static_cast<int>(DeviceKind::gpu)]);
    lengths.clear();
    KernelRegistration(DeviceKind::gpu, run);
  }
  ~ProductSpy() { KernelRegistration(DeviceKind::gpu, real); }

  static void run(const Product& op, const Stream& stream) {
    const auto note = [](const Tensor& x) {
      if (x.rank() == 3) lengths.insert(lengths.end(), {x.size(1), x.size(2), MatrixLayout(x).leading});
    };
    Product::tensors(op, note, note);
    real(op, stream);
  }

  static inline Kernel<Product> real = nullptr;
  static inline std::vector<int64_t> lengths;
};

TEST_F(ClassifierOnACard, GivesTheLossAndGradientsOfTheCpu) {
  EXPECT_TRUE(is_close(outcome_on(card, {}), outcome_on(cpu, {}), 1e-5));
  EXPECT_TRUE(is_close(outcome_on(card, float16), outcome_on(cpu, float16), 5e-3));
}

TEST_F(ClassifierOnACard, HasOnlyAlignedProductsForAnOddVocabulary) {
  const ProductSpy<Matmul> logits;
  const ProductSpy<WideMatmul> gradients;
  outcome_on(card, float16);
  EXPECT_EQ(logits.lengths.size() + gradients.lengths.size(), 3 * 9);
  for (const auto& lengths : {logits.lengths, gradients.lengths})
    EXPECT_THAT(lengths, testing::Each(testing::AnyOf(8, 16, 1088)));
}

TEST_F(ClassifierOnACard, RefusesALabelInThePadding) {
  EXPECT_THAT(error_of([&] { outcome_on(card, {}, classes).at("mean").item(); }),
              testing::HasSubstr("the label 1031 is outside the 1031 classes"));
}

}  // namespace
}  // namespace paddle_dp::test
