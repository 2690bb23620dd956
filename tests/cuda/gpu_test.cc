// One process on one card: a real one or, with the doubles preloaded, the simulated one.
#include <cmath>
#include <cstring>
#include <numeric>
#include <thread>

#include <gmock/gmock.h>
#include <paddle_dp/selected_rows.h>

#include "runtime/core/allocator.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/matmul.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/samples/samples.h"
#include "runtime/kernels/softmax.h"
#include "tests/support/errors.h"

namespace paddle_dp {
namespace {

using test::error_of;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

class Gpu : public testing::Test {
 protected:
  void SetUp() override try { card = choose_device(DeviceKind::gpu); } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }

  Tensor numbers(const std::vector<int64_t>& values) const { return Tensor::from(values).to(card); }
  Tensor zeros(const Shape& shape) const { return Tensor::zeros(shape, float32, card); }
  std::string error_at_next_wait() const {
    return error_of([&] { Stream::compute(card).synchronize(); });
  }

  Device card;
};

TEST_F(Gpu, HasAKernelForEveryPrimitiveOfTheCpu) {
  EXPECT_THAT(kernel_names(DeviceKind::gpu), testing::ContainerEq(kernel_names(DeviceKind::cpu)));
}

TEST_F(Gpu, KernelsGiveWhatThoseOfTheCpuGive) {
  for (const samples::Sample& sample : samples::all_samples()) EXPECT_EQ(samples::difference_on(card, sample), "");
}

TEST_F(Gpu, ASumRepeatsExactly) {
  const Tensor values = Generator(1).normal({1, 300'000, 1}).to(card);
  const Tensor sums = zeros({5, 1});
  for (int64_t i = 0; i < 5; ++i) launch(Reduce{Reduction::sum, values, sums.slice(0, i, 1)});
  const std::vector<float> results = sums.to_vector<float>();
  EXPECT_THAT(results, Each(results[0]));
}

TEST_F(Gpu, TheReluOfAProductKeepsANan) {
  for (const DType dtype : {float32, float16}) {
    const Tensor output = Tensor::zeros({1, 16, 16}, dtype, card);
    const Tensor bias = Tensor::zeros({16}, dtype, card);
    launch(Matmul{Tensor::full({1, 16, 16}, NAN, dtype, card), output.clone(), bias, output, true});
    EXPECT_THAT(output.to_vector<float>(), Each(testing::IsNan()));
  }
}

TEST_F(Gpu, ABadIndexIsTheErrorOfTheCpuAtTheNextWaitAndOnlyThen) {
  launch(GatherRows{zeros({4, 3}), numbers({1, 4}), zeros({2, 3})});
  EXPECT_EQ(error_at_next_wait(), error_of([] { fail_outside_table(4, 4); }));
  EXPECT_EQ(error_at_next_wait(), "no error");

  launch(ScatterRows{zeros({1, 3}), numbers({-1}), zeros({4, 3})});
  launch(GatherRows{zeros({4, 3}), numbers({9}), zeros({1, 3})});
  EXPECT_EQ(error_at_next_wait(), error_of([] { fail_outside_table(-1, 4); }));

  launch(SumRows{zeros({4, 3}), numbers({1, 1LL << 40}), numbers({0, 2}), {}, zeros({1, 3})});
  EXPECT_EQ(error_at_next_wait(), error_of([] { fail_outside_table(1LL << 40, 4); }));
  for (const std::vector<int64_t>& offsets : {std::vector<int64_t>{1, 1, 2}, {0, 7, 2}, {0, -1, 2}, {0, 1, 1}}) {
    launch(SumRows{zeros({4, 3}), numbers({1, 2}), numbers(offsets), {}, zeros({2, 3})});
    EXPECT_THAT(error_at_next_wait(), HasSubstr("offsets must ascend from 0 to the number of ids, 2"));
  }

  launch(CrossEntropy{zeros({2, 5}), {}, numbers({0, 5}), -1, zeros({2})});
  EXPECT_THROW(zeros({1}).item(), InvalidArgument);
  EXPECT_EQ(error_of([&] {
              merge_rows({numbers({0, 8}), zeros({2, 3}), 8});
            }),
            error_of([] { fail_outside_table(8, 8); }));
}

TEST_F(Gpu, AWaitOnAnotherThreadDoesNotTakeABadIndexAway) {
  const std::string expected = error_of([] { fail_outside_table(4, 4); });
  launch(GatherRows{zeros({4, 3}), numbers({4}), zeros({1, 3})});
  std::thread([&] { EXPECT_EQ(error_at_next_wait(), expected); }).join();
  EXPECT_EQ(error_at_next_wait(), expected);
  EXPECT_EQ(error_at_next_wait(), "no error");
}

TEST_F(Gpu, AnUploadLetsItsSourceBeReusedAtOnce) {
  const Tensor source = Tensor::empty({1000}, int32);
  std::vector<Tensor> uploads;
  for (int i = 0; i < 50; ++i) {
    source.fill(i);
    uploads.push_back(source.to(card));
  }
  for (int i = 0; i < 50; ++i) EXPECT_THAT(uploads[i].to_vector<int32_t>(), Each(i));
}

TEST_F(Gpu, ACopyLargerThanAPinnedBufferComesBackWholeOnAnyThread) {
  const Tensor source = Tensor::empty({5'000'003}, int32);
  std::iota(source.data<int32_t>(), source.data<int32_t>() + source.numel(), 0);
  Tensor on_card;
  std::thread([&] { on_card = source.to(card); }).join();
  EXPECT_EQ(std::memcmp(on_card.clone().to(cpu).address(), source.address(), source.bytes()), 0);
}

TEST_F(Gpu, EventsOrderTwoStreams) {
  const Stream other(card);
  const Tensor values = zeros({100'000});
  for (int round = 0; round < 10; ++round) {
    other.wait(Stream::compute(card).record());
    launch(Map<fn::Affine>{{2, 0}, {values}, values}, other);
    Stream::compute(card).wait(other.record());
    launch(Map<fn::Affine>{{1, 1}, {values}, values});
  }
  EXPECT_EQ(values.slice(0, 99'999, 1).item(), 1023);
}

TEST_F(Gpu, ABlockIsReusedOnItsOwnStreamOnly) {
  const Stream other(card);
  const void* first = scratch({12345}, float32, other).address();
  EXPECT_NE(Tensor::empty({12345}, float32, card).address(), first);
  launch(Map<fn::Constant>{{1}, {}, scratch({12345}, float32, other)}, other);
  EXPECT_EQ(scratch({12345}, float32, other).address(), first);
  empty_cache(card);
  EXPECT_EQ(memory_use(card).cached_bytes, 0);
}

TEST_F(Gpu, OutOfMemoryEmptiesTheCacheAndSaysHowMuchThereIs) {
  zeros({1000});
  EXPECT_THAT(error_of([&] { Tensor::empty({1LL << 45}, uint8, card); }),
              AllOf(HasSubstr("out of memory on gpu:"), HasSubstr("35184372088832 bytes were asked for"),
                    HasSubstr("tensors hold"), HasSubstr("are free")));
  EXPECT_EQ(memory_use(card).cached_bytes, 0);
  EXPECT_EQ(zeros({1}).item(), 0);
}

TEST_F(Gpu, ASecondCardIsRefused) {
  EXPECT_THAT(error_of([&] {
                Tensor::zeros({1}, float32, {DeviceKind::gpu, card.index + 1});
              }),
              HasSubstr("uses one card only"));
}

}  // namespace
}  // namespace paddle_dp
