#include <cmath>
#include <numeric>
#include <sstream>

#include <gmock/gmock.h>
#include <paddle_dp/random.h>
#include <paddle_dp/tensor.h>

#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor two_by_three() { return Tensor::from<float>({0, 1, 2, 3, 4, 5}, {2, 3}); }

TEST(Tensor, ViewsShareMemory) {
  const Tensor tensor = two_by_three();
  tensor.transpose(0, 1).slice(0, 1, 1).fill(9);
  EXPECT_THAT(tensor.to_vector<float>(), ElementsAre(0, 9, 2, 3, 9, 5));
  EXPECT_EQ(tensor.reshape({-1}).address(), tensor.address());
}

TEST(Tensor, ReshapeOfATransposeFollowsTheLogicalOrder) {
  EXPECT_THAT(two_by_three().transpose(0, 1).reshape({6}).to_vector<int32_t>(), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Tensor, LargeTransposesAreCopiedWithTheirEdges) {
  std::vector<float> numbers(3 * 39 * 70);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor batch = Tensor::from(numbers, {3, 39, 70});
  for (const Tensor& matrices : {batch, batch.slice(0, 1, 1), batch.slice(1, 3, 36).slice(2, 1, 64)}) {
    const Tensor transposed = matrices.transpose(1, 2);
    EXPECT_EQ(transposed.clone().to_vector<double>(), transposed.to_vector<double>());
  }
}

TEST(Tensor, CopyBroadcastsAndConverts) {
  const Tensor target = Tensor::empty({2, 2}, float16);
  target.copy_from(Tensor::from<uint8_t>({7, 255}));
  EXPECT_THAT(target.to_vector<double>(), ElementsAre(7, 255, 7, 255));
}

TEST(Tensor, LargeIntegersSurviveAStridedCopy) {
  constexpr int64_t large = (int64_t{1} << 62) + 1;
  EXPECT_THAT(Tensor::from<int64_t>({large, 0, -large, 0}, {2, 2}).slice(1, 0, 1).to_vector<int64_t>(),
              ElementsAre(large, -large));
}

TEST(Tensor, HalfTypesRoundToNearestEvenInVectorsAndTails) {
  const auto rounded = [](float value, DType dtype) {
    const auto values = Tensor::full({37}, value).to(dtype).to_vector<float>();
    EXPECT_EQ(values.front(), values.back());
    return values.front();
  };
  EXPECT_EQ(rounded(2049, float16), 2048);
  EXPECT_EQ(rounded(2051, float16), 2052);
  EXPECT_EQ(rounded(70000, float16), INFINITY);
  EXPECT_EQ(rounded(0x1p-24F, float16), 0x1p-24F);
  EXPECT_EQ(rounded(0x1p-26F, float16), 0);
  EXPECT_EQ(rounded(257, bfloat16), 256);
  EXPECT_EQ(rounded(259, bfloat16), 260);
  EXPECT_TRUE(std::isnan(Tensor::full({}, NAN, bfloat16).item()));
}

TEST(Tensor, EmptyLikeKeepsTheOrderOfAxes) {
  const Tensor channels_last = Tensor::empty({2, 4, 5, 3}).permute({0, 3, 1, 2});
  EXPECT_EQ(Tensor::empty_like(channels_last).strides(), channels_last.strides());
}

TEST(Tensor, WrappedMemoryKeepsItsOwnerAlive) {
  auto owner = std::make_shared<std::vector<float>>(4, 2.F);
  const std::weak_ptr<void> watch = owner;
  Tensor view = Tensor::wrap(owner->data(), {4}, float32, cpu, owner).slice(0, 1, 1);
  owner.reset();
  EXPECT_EQ(view.item(), 2);
  view = {};
  EXPECT_TRUE(watch.expired());
}

TEST(Tensor, Prints) {
  std::ostringstream text;
  text << two_by_three() << '\n' << Tensor::full({100}, 3, int64);
  EXPECT_EQ(text.str(),
            "float32[2, 3] on cpu\n[[0, 1, 2],\n [3, 4, 5]]\nint64[100] on cpu\n[3, 3, 3, 3, ..., 3, 3, 3, 3]");
}

TEST(Tensor, MisuseIsNamed) {
  EXPECT_THAT(error_of([] { two_by_three().reshape({4, -1}); }), HasSubstr("[2, 3] on cpu does not fit the shape"));
  EXPECT_THAT(error_of([] { two_by_three().slice(1, 2, 2); }), HasSubstr("do not fit axis 1"));
  EXPECT_THAT(error_of([] {
                two_by_three().permute({0, 0});
              }),
              HasSubstr("names axis 0 of float32[2, 3] on cpu twice"));
  EXPECT_THAT(error_of([] { two_by_three().values<double>(); }), HasSubstr("needs a contiguous float64"));
  EXPECT_THAT(error_of([] { Tensor::empty({int64_t{1} << 40, int64_t{1} << 40}); }), HasSubstr("no tensor can have"));
}

TEST(Allocator, ReusesFreedBlocks) {
  Tensor::empty({12345});
  const int64_t before = memory_use(cpu).system_allocations;
  for (int64_t length = 12300; length < 12400; ++length) Tensor::empty({length});
  EXPECT_EQ(memory_use(cpu).system_allocations, before);
  empty_cache(cpu);
  EXPECT_EQ(memory_use(cpu).cached_bytes, 0);
}

TEST(Generator, WithoutTensorsItsOtherNumbersAreTheSame) {
  Generator plain{1};
  Generator skipping = plain.without_tensors();
  for (const int64_t count : {3, 0, 4, 1}) {
    plain.uniform({count}, 0, 1), plain.normal({count});
    EXPECT_EQ(skipping.uniform({count}, 1, 2).to_vector<float>(), std::vector<float>(count));
    skipping.normal({count});
    EXPECT_EQ(skipping.bits(), plain.bits());
  }
}

}  // namespace
}  // namespace paddle_dp::test
