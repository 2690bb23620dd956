#include "tests/runtime/replayed_programs.h"

namespace paddle_dp::test {
namespace {

TEST(Replay, RandomProgramsGiveTheirEagerBits) { expect_random_programs_replay_exactly(cpu, 200); }

// Each of its tensors is needed only to make the next.
struct Chain {
  bool step() {
    if (recordings.replay({})) return true;
    {
      Tensor last = start;
      for (int i = 0; i < 6; ++i) last = last.clone();
      start.copy_from(last);
    }
    recordings.finish();
    return false;
  }

  Tensor start;
  capture::Recordings recordings{cpu};
};

TEST(Replay, BuffersWhoseLifetimesDoNotMeetShareMemory) {
  Chain chain{Tensor::ones({1024})};
  for (int i = 0; i < 4; ++i) chain.step();
  EXPECT_EQ(chain.recordings.last_size().value_or(capture::Replay::Size{}).pool_bytes, 2 * chain.start.bytes());
  const MemoryUse before = memory_use(cpu);
  const uint64_t version = chain.start.version();
  EXPECT_TRUE(chain.step());
  EXPECT_EQ(memory_use(cpu).system_allocations, before.system_allocations);
  EXPECT_GT(chain.start.version(), version);
}

TEST(Replay, ALargePoolReplacesTheCacheAndGivesWayToOtherWork) {
  Chain chain{Tensor::ones({5 << 20})};
  for (int i = 0; i < 4; ++i) chain.step();
  EXPECT_NEAR(memory_use(cpu).cached_bytes, 2 * chain.start.bytes(), 4096);
  {
    const Tensor other_work = Tensor::empty({10 << 20});
    EXPECT_LT(memory_use(cpu).cached_bytes, 4096);
  }
  EXPECT_FALSE(chain.step());  // It has been of little use, so it is not made again at once.
  EXPECT_TRUE(chain.step());
}

}  // namespace
}  // namespace paddle_dp::test
