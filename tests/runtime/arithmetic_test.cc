#include <gmock/gmock.h>
#include <paddle_dp/random.h>

#include "runtime/kernels/philox.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;

TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(philox(0, 0, 0).words, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox(~0ULL, ~0ULL, ~0ULL).words, ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
}

TEST(Generator, AForkDoesNotDependOnWhatWasDrawn) {
  Generator used{5};
  used.bits();
  EXPECT_EQ(used.fork(3).bits(), Generator{5}.fork(3).bits());
  EXPECT_NE(used.fork(3).bits(), used.fork(4).bits());
}

TEST(Generator, NormalValuesHaveTheAskedMoments) {
  double sum = 0;
  double squares = 0;
  for (const double value : Generator{1}.normal({20000}, 3, 2).to_vector<double>()) {
    sum += value;
    squares += (value - 3) * (value - 3);
  }
  EXPECT_NEAR(sum / 20000, 3, 0.05);
  EXPECT_NEAR(squares / 20000, 4, 0.15);
}

TEST(Generator, APermutationHoldsEachNumberOnce) {
  EXPECT_THAT(Generator{1}.permutation(5), testing::UnorderedElementsAre(0, 1, 2, 3, 4));
}

TEST(PortableMath, AgreesWithTheStandardLibrary) {
  for (int i = -8600; i <= 8870; ++i) {
    const float x = static_cast<float>(i) / 100;
    const float small = x / 16;
    ASSERT_NEAR(math::exp(x) / std::exp(double{x}), 1, 2.4e-7) << x;
    ASSERT_NEAR(math::tanh(small), std::tanh(double{small}), 5e-7 * std::abs(std::tanh(small))) << small;
    const float fraction = math::exp(-std::abs(small));
    ASSERT_NEAR(math::log1p_up_to_one(fraction) / std::log1p(double{fraction}), 1, 3e-7) << fraction;
    ASSERT_NEAR(math::erf(small), std::erf(double{small}), 5e-7) << small;
  }
  EXPECT_EQ(math::exp(-INFINITY), 0);
  EXPECT_EQ(math::exp(100.F), INFINITY);
  EXPECT_TRUE(std::isnan(math::exp(NAN)));
}

}  // namespace
}  // namespace paddle_dp::test
