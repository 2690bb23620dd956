// The shared-memory protocol, with ranks as threads on one mapping. scripts/check-tsan runs this file alone.
#include <random>

#include <gmock/gmock.h>

#include "tests/support/ranks.h"

namespace paddle_dp {
namespace {

// Calls follow each other with no pause, on buffers that are rewritten at once, and ranks dawdle at random.
void make_mixed_calls(const Communicator& world, int calls) {
  constexpr std::array<int64_t, 5> lengths{0, 5, 700, 40'000, 600'000};
  const Tensor allocated = world.allocate({lengths.back()}, int32);
  const Tensor own = Tensor::empty_like(allocated);
  const Tensor exchanged = Tensor::empty({lengths.back() + world.size()}, int32);
  std::mt19937 plan(1);
  std::mt19937 dawdle(world.rank());
  for (int call = 0; call < calls; ++call) {
    const int64_t length = lengths.at(plan() % (call % 8 == 0 ? 5 : 4));
    const Tensor buffer = (plan() % 2 == 0 ? allocated : own).slice(0, 0, length);
    const int root = static_cast<int>(plan() % world.size());
    Tensor result = buffer;
    int expected = call * world.size() + world.size() * (world.size() - 1) / 2;
    buffer.fill(call + world.rank());
    if (dawdle() % 16 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    switch (plan() % 5) {
      case 0:
        all_reduce(world, buffer);
        break;
      case 1:
        start_all_reduce(world, buffer).wait();
        break;
      case 2:
        reduce_scatter(world, buffer, own_part(world, buffer));
        all_gather(world, own_part(world, buffer), buffer);
        break;
      case 3:
        broadcast(world, buffer, root);
        expected = call + root;
        break;
      default:
        const int64_t each = own_part(world, buffer).numel();
        all_to_all(world, buffer, exchanged.slice(0, 0, each * world.size()));
        result = exchanged.slice(0, each * root, each);
        expected = call + root;
    }
    ASSERT_EQ(std::ranges::count(result.values<int32_t>(), expected), result.numel()) << "call " << call;
  }
}

TEST(Protocol, MixedCallsOnOneCoreEachAndOnSharedCores) {
  for (const int size : {2, 3, 5}) {
    for (const int cores : {size, 1}) {
      test::run_ranks_on(
          std::vector<int>(size), [](const Communicator& world) { make_mixed_calls(world, 120); },
          [&](int) {
            return JobContext{.crowding = {cores, size}};
          });
    }
  }
}

TEST(Protocol, AWaitingRankSleeps) {
  test::run_ranks(2, [](const Communicator& world) {
    const auto cpu_seconds = [] {
      timespec time{};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
      return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
    };
    const double before = cpu_seconds();
    if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    barrier(world);
    EXPECT_LT(cpu_seconds() - before, 0.05);
  });
}

}  // namespace
}  // namespace paddle_dp
