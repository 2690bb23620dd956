// The simulated card's lanes: that it finds planted faults, and that the samples reach every kernel.
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/samples/samples.h"

namespace paddle_dp::cuda {
namespace {

using testing::Each;
using testing::IsEmpty;
using testing::Not;

struct Slots {
  int values[block_lanes];
};

// A kernel whose lanes each give one number.
struct NumberOfLane {
  using Shared = Slots;
  int (*body)(Block, Slots&);
  int32_t* output;

  void operator()(Block block, Slots& shared) const {
    output[block.index * block_lanes + block.lane] = body(block, shared);
  }
};

std::vector<int32_t> run_on_card(int (*body)(Block, Slots&), int64_t blocks = 4) {
  const Tensor output = Tensor::empty({blocks * block_lanes}, int32, choose_device(DeviceKind::gpu));
  launch_blocks(blocks, NumberOfLane{body, output.data<int32_t>()}, Stream::compute(output.device()));
  return output.to_vector<int32_t>();
}

// In each of two rounds, a lane reads what a partner has written. Every lane gives 0 if all goes well.
template <int Distance, bool BarrierBeforeReading, bool BarrierBeforeRewriting>
int swap_twice(Block block, Slots& shared) {
  int wrong = 0;
  for (int round = 1; round <= 2; ++round) {
    shared.values[block.lane] = round * block.lane;
    if (BarrierBeforeReading) block.barrier();
    wrong += shared.values[block.lane ^ Distance] != round * (block.lane ^ Distance);
    if (BarrierBeforeRewriting) block.barrier();
  }
  return wrong;
}

TEST(Lanes, AMissingBarrierGivesWrongResultsWithinAWarpAndBetweenWarps) {
  EXPECT_THAT(run_on_card(swap_twice<1, true, true>), Each(0));
  EXPECT_THAT(run_on_card(swap_twice<1, false, true>), Not(Each(0)));
  EXPECT_THAT(run_on_card(swap_twice<1, true, false>), Not(Each(0)));
  EXPECT_THAT(run_on_card(swap_twice<64, true, true>), Each(0));
  EXPECT_THAT(run_on_card(swap_twice<64, false, true>), Not(Each(0)));
  EXPECT_THAT(run_on_card(swap_twice<64, true, false>), Not(Each(0)));
}

TEST(Lanes, AShuffleIsNoBarrierForOtherWarps) {
  const auto body = [](Block block, Slots& shared) {
    shared.values[block.lane] = 0;
    block.shuffle_xor(0, 1);
    return shared.values[block.lane ^ warp_lanes];
  };
  EXPECT_THAT(run_on_card(body), Not(Each(0)));
}

TEST(Lanes, NoLaneCanCountOnBeingFirstOrLast) {
  const auto last_writer = [](Block block, Slots& shared) {
    shared.values[0] = block.lane;
    block.barrier();
    return shared.values[0];
  };
  const std::vector<int32_t> winners = run_on_card(last_writer, 64);
  EXPECT_GT(std::set(winners.begin(), winners.end()).size(), 32);
}

TEST(Lanes, ShufflesSumAWarp) {
  const auto body = [](Block block, Slots& /*shared*/) {
    int sum = block.lane;
    for (int distance = 1; distance < warp_lanes; distance *= 2) sum += block.shuffle_xor(sum, distance);
    return sum;
  };
  const std::vector<int32_t> sums = run_on_card(body, 1);
  for (int lane = 0; lane < block_lanes; ++lane) EXPECT_EQ(sums[lane], lane / 32 * 32 * 32 + 31 * 32 / 2);
}

TEST(Lanes, AMisuseEndsTheProcessAndIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::pair<int (*)(Block, Slots&), const char*> misuses[] = {
      {[](Block block, Slots&) { return block.lane < 16 ? block.shuffle_xor(1, 16) : 0; },
       "a warp operation needs all lanes of the warp, but lane [0-9]+ waits at the shuffle in .*lanes_test.cc:[0-9]+ "
       "and lane 16 has ended"},
      {[](Block block, Slots&) {
         if (block.lane % 2 == 0) return block.shuffle_xor(1, 1);
         return block.shuffle_xor(2, 1);
       },
       "a warp operation needs all lanes of the warp"},
      {[](Block block, Slots&) { return block.shuffle_xor(1, warp_lanes); }, "reaches outside its warp"},
      {[](Block block, Slots&) { return block.lane < 128 ? (block.barrier(), 1) : 0; },
       "a barrier needs all lanes of the block, but lane 0 waits at the barrier in .* and lane 128 has ended"},
      {[](Block block, Slots&) {
         if (block.lane == 7) return block.barrier(), 1;
         return block.barrier(), 0;
       },
       "a barrier needs all lanes of the block.* lane 7 waits"},
      {[](Block, Slots& shared) {
         return static_cast<int>(load_16_bytes(shared.values).x + load_16_bytes(shared.values + 1).x);
       },
       "a 16-byte access is misaligned"}};
  for (const auto& [body, rule] : misuses) {
    const auto run = [body = body] { run_on_card(body); };
    EXPECT_EXIT(run(), testing::ExitedWithCode(70), rule);
  }
}

const std::vector<samples::Sample>& shared_samples() {
  static const auto& all = *new std::vector(samples::all_samples());
  return all;
}

bool samples_fail_without_barrier(int nth, std::string_view primitive) {
  const Device card = choose_device(DeviceKind::gpu);
  doubles::leave_out_barrier(nth);
  const bool fails = std::ranges::any_of(shared_samples(), [&](const samples::Sample& sample) {
    return sample.primitive == primitive && !samples::difference_on(card, sample).empty();
  });
  doubles::leave_out_barrier(0);
  return fails;
}

TEST(SamplesOnLanes, FindEachBarrierOfTheReductionMissing) {
  for (const char* primitive : {"reduce", "softmax", "cross_entropy", "layer_norm", "activation_gradient"})
    EXPECT_TRUE(samples_fail_without_barrier(1, primitive)) << primitive;
  // The second keeps the gradient from overwriting the label's logit before the loss has been taken from it.
  EXPECT_TRUE(samples_fail_without_barrier(2, "cross_entropy"));
  EXPECT_FALSE(samples_fail_without_barrier(3, "cross_entropy"));
}

TEST(SamplesOnLanes, ReachEveryVariantOfEveryKernel) {
  const Device card = choose_device(DeviceKind::gpu);
  for (const samples::Sample& sample : shared_samples()) sample.run(card);
  std::vector<std::string> unreached = doubles::kernels_that_have_not_run();
  // The second pass of a long reduction is the same for all folds, so it need not run for each.
  std::erase_if(unreached, [](const std::string& name) {
    return name.find("FoldOfParts") != std::string::npos || name.ends_with("NumberOfLane");
  });
  EXPECT_THAT(unreached, IsEmpty()) << "add samples in runtime/kernels/samples";
}

TEST(Divisor, GivesExactQuotientsAndRemainders) {
  std::vector<int64_t> numbers{3, 7, 50257, INT64_MAX - 1, INT64_MAX};
  std::mt19937_64 random(1);
  for (unsigned bits = 1; bits < 63; ++bits) {
    for (const int64_t step : {-1, 0, 1}) numbers.push_back((int64_t{1} << bits) + step);
    numbers.push_back(static_cast<int64_t>(random() >> (64 - bits)) + 1);
  }
  for (const int64_t value : numbers) {
    const Divisor divisor(value);
    for (const int64_t number : numbers) {
      for (const int64_t dividend :
           {number, number / value * value, std::max<int64_t>(number / value * value - 1, 0)}) {
        ASSERT_TRUE(dividend / divisor == dividend / value && dividend % divisor == dividend % value)
            << dividend << " / " << value;
      }
    }
  }
}

}  // namespace
}  // namespace paddle_dp::cuda
