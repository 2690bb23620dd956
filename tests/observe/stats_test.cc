#include <thread>

#include <gmock/gmock.h>
#include <paddle_dp/error.h>
#include <paddle_dp/stats.h>

namespace paddle_dp::test {
namespace {

TEST(Stats, ChangesReturnTheNewValue) {
  StatValue<double> level("level");
  EXPECT_EQ(level.increase(2.5), 2.5);
  EXPECT_EQ(level.decrease(1), 1.5);
  EXPECT_EQ(level.reset(4), 4);
  EXPECT_EQ(level.get(), 4);
}

TEST(Stats, TheRegistryListsAValueWhileItLives) {
  const auto& registry = StatRegistry<int64_t>::instance();
  {
    StatValue<int64_t> rows("rows");
    EXPECT_THROW(StatValue<int64_t>("rows"), InvalidArgument);
    EXPECT_EQ(StatRegistry<double>::instance().get("rows"), nullptr);
    registry.get("rows")->increase(7);
    EXPECT_EQ(registry.publish(/*reset=*/true).at("rows"), 7);
    EXPECT_EQ(rows.get(), 0);
  }
  EXPECT_EQ(registry.get("rows"), nullptr);
}

TEST(Stats, AValueFollowsItsSourceFromWhereItWasReset) {
  int64_t outside = 5;
  StatValue<int64_t> follower("follower", [&] { return outside; });
  EXPECT_EQ(follower.take(), 5);
  outside += 2;
  EXPECT_EQ(follower.get(), 2);
}

TEST(Stats, NoIncreaseIsLostToAnotherThread) {
  StatValue<int64_t> count("count");
  const auto add = [&] {
    for (int i = 0; i < 100'000; ++i) count.increase();
  };
  int64_t taken = 0;
  {
    const std::jthread first(add);
    const std::jthread second(add);
    for (int i = 0; i < 100'000; ++i) taken += count.take();
  }
  EXPECT_EQ(taken + count.get(), 200'000);
}

}  // namespace
}  // namespace paddle_dp::test
