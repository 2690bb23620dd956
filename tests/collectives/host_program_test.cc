// What a program with a framework of its own needs: callbacks, interruption, and its own store.
#include <condition_variable>
#include <future>
#include <map>

#include <gmock/gmock.h>

#include "tests/collectives/worlds.h"
#include "tests/support/errors.h"

namespace paddle_dp {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::HasSubstr;

TEST(Callbacks, RunWhenTheCallIsDoneAndGetItsError) {
  std::latch attached(1);
  test::run_ranks(2, [&](const Communicator& world) {
    if (world.rank() == 1) attached.wait();
    const Tensor values = Tensor::ones({1});
    std::promise<double> seen;
    const Work work = start_all_reduce(world, values);
    work.then([&](const std::exception_ptr& error) {
      EXPECT_THAT(error_of([&] { barrier(world); }), HasSubstr("must not call a collective"));
      seen.set_value(error ? 0 : values.item());
    });
    if (world.rank() == 0) {
      EXPECT_FALSE(work.wait_for(10ms));
      attached.count_down();
    }
    EXPECT_EQ(seen.get_future().get(), 2);

    std::promise<void> failed;
    start_broadcast(world, values, world.rank()).then([&](const std::exception_ptr& error) {
      failed.set_exception(error);
    });
    EXPECT_THAT(error_of([&] { failed.get_future().get(); }), HasSubstr("the ranks disagree"));
  });
}

TEST(Gather, NamesARankWhoseLengthIsNotTheRoots) {
  test::run_ranks(2, [](const Communicator& world) {
    EXPECT_THAT(error_of([&] { gather(world, Tensor::zeros({2 + world.rank()}), Tensor::zeros({4})); }),
                HasSubstr("rank 1 sends 3 float32 to rank 0, which expects 2"));
  });
}

TEST(Interruption, EndsTheWaitOfTheThreadThatAsksForIt) {
  static thread_local bool wants_out = false;
  std::latch over(1);
  const auto body = [&](const Communicator& world) {
    wants_out = world.rank() == 0;
    if (world.rank() == 1) over.wait();
    EXPECT_THAT(error_of([&] { start_barrier(world).wait(); }), HasSubstr("rank 0 was interrupted"));
    if (world.rank() == 0) over.count_down();
  };
  test::run_ranks(2, body, {.is_interrupted = [] { return wants_out; }});
}

class MapStore {
 public:
  KeyValueStore with_prefix(const std::string& prefix) {
    return {.set =
                [=, this](const std::string& key, const std::string& value) {
                  const std::scoped_lock lock(mutex_);
                  EXPECT_TRUE(values_.emplace(prefix + key, value).second) << key;
                  changed_.notify_all();
                },
            .get =
                [=, this](const std::string& key, std::chrono::duration<double>) {
                  std::unique_lock lock(mutex_);
                  changed_.wait(lock, [&] { return values_.contains(prefix + key); });
                  return std::optional(values_.at(prefix + key));
                }};
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::future<void>> ends;
  ends.reserve(count);
  for (int rank = 0; rank < count; ++rank) ends.push_back(std::async(std::launch::async, body, rank));
  for (std::future<void>& end : ends) end.get();
}

TEST(Store, FormsGroupsWhoseMessagesUseTheJobsNumbers) {
  MapStore store;
  on_threads(3, [&](int rank) {
    const auto world = Communicator::from_store(store.with_prefix("a"), rank, 3, {}, {4, 6, 8});
    const Tensor values = Tensor::full({1}, rank);
    all_reduce(world, values);
    EXPECT_EQ(values.item(), 3);
    EXPECT_THAT(error_of([&] { broadcast(world, values, rank / 2); }), HasSubstr("but rank 8 calls broadcast #2"));
  });
}

TEST(Store, NamesARankThatCountsDifferentlyOrDoesNotCome) {
  MapStore store;
  on_threads(2, [&](int rank) {
    EXPECT_THAT(error_of([&] { Communicator::from_store(store.with_prefix("a"), rank, 2 + rank); }),
                HasSubstr("rank 0 counts 2 ranks, but rank 1 counts 3"));
  });
  KeyValueStore impatient = store.with_prefix("b");
  impatient.get = [get = impatient.get](const std::string& key, auto timeout) {
    return key.ends_with('0') ? get(key, timeout) : std::nullopt;
  };
  const CommunicatorOptions brief{.timeout = std::chrono::milliseconds(100)};
  EXPECT_THAT(error_of([&] { Communicator::from_store(impatient, 0, 2, brief); }),
              HasSubstr("rank 1 did not join within 0.1 s, the limit that the group's timeout sets"));
}

}  // namespace
}  // namespace paddle_dp
