#include <gmock/gmock.h>
#include <paddle_dp/stats.h>

#include "tests/collectives/worlds.h"

namespace paddle_dp {
namespace {

int64_t take_counter(const char* name) { return StatRegistry<int64_t>::instance().get(name)->take(); }

// The ranks are threads, so these are the counts of all together.
TEST(Counters, HaveTheCallsAndBytesOfGroupsThatAreGone) {
  test::run_ranks(1, [](const Communicator&) {});
  for (const char* name : {"collective_calls", "bytes_sent", "network_bytes_sent"}) take_counter(name);
  test::run_hosts({0, 0, 1}, [](const Communicator&) {});
  const int64_t to_form = take_counter("network_bytes_sent");
  test::run_hosts({0, 0, 1}, [](const Communicator& world) {
    start_all_reduce(world, Tensor::zeros({1000})).wait();
    broadcast(world, Tensor::zeros({100}), 2);
  });
  EXPECT_EQ(take_counter("collective_calls"), 3 * 2);
  EXPECT_EQ(take_counter("bytes_sent"), 3 * 4000 + 400);
  constexpr int64_t headers = 2 * 2 * 128;
  EXPECT_EQ(take_counter("network_bytes_sent"), 2 * 4000 + 400 + headers + to_form);
}

}  // namespace
}  // namespace paddle_dp
