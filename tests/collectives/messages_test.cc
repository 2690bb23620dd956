#include <gmock/gmock.h>
#include <paddle_dp/random.h>

#include "tests/collectives/worlds.h"
#include "tests/support/errors.h"

namespace paddle_dp {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::HasSubstr;

constexpr int64_t long_length = 100'003;  // Too long to travel with its offer.

Tensor message_of(int sender, int tag, int64_t length) { return Generator(sender * 100 + tag).uniform({length}, 0, 1); }

void expect_equal(const Tensor& got, const Tensor& wanted) {
  EXPECT_TRUE(got.to_vector<float>() == wanted.to_vector<float>());
}

TEST(Messages, GoRoundARingBesideCollectivesAndAreMatchedByTag) {
  test::for_each_world([](const Communicator& world) {
    const int next = (world.rank() + 1) % world.size();
    const int previous = (world.rank() + world.size() - 1) % world.size();
    const std::array<int64_t, 4> lengths{long_length, 0, 5, long_length};
    std::vector<Work> sends;
    sends.reserve(lengths.size());
    for (int tag = 0; tag < 4; ++tag)
      sends.push_back(start_send(world, message_of(world.rank(), tag, lengths[tag]), next, tag));
    barrier(world);
    for (int tag = 3; tag >= 0; --tag) {
      const Tensor strided = Tensor::zeros({lengths[tag], 2}).slice(1, 1, 1);
      EXPECT_EQ(receive(world, strided, previous, tag), previous);
      expect_equal(strided, message_of(previous, tag, lengths[tag]));
    }
    for (const Work& work : sends) work.wait();
  });
}

TEST(Messages, OfOneTagKeepTheirOrderAndAnOpenReceiveTellsItsSource) {
  test::run_hosts({0, 0, 1}, [](const Communicator& world) {
    for (int i = 0; world.rank() > 0 && i < 6; ++i)
      static_cast<void>(start_send(world, message_of(world.rank(), i, long_length), 0));
    std::array<int, 3> seen{};
    for (int i = 0; world.rank() == 0 && i < 12; ++i) {
      const Tensor got = Tensor::empty({long_length});
      const int source = receive(world, got);
      expect_equal(got, message_of(source, seen.at(source)++, long_length));
    }
  });
}

TEST(Messages, GoOnAfterTheOtherRanksHaveLeft) {
  test::run_hosts({0, 1, 2}, [](const Communicator& world) {
    if (world.rank() == 0) return;
    std::this_thread::sleep_for(world.rank() * 400ms);
    const Tensor values = Tensor::full({long_length}, world.rank());
    world.rank() == 1 ? send(world, values, 2) : void(receive(world, values));
    EXPECT_EQ(values[-1].item(), 1);
  });
}

TEST(Messages, LeaveTheVersionOfWhatIsSentAlone) {
  test::run_ranks(2, [](const Communicator& world) {
    const Tensor values = Tensor::zeros({long_length});
    const uint64_t before = values.version();
    world.rank() == 0 ? send(world, values, 1) : void(receive(world, values, 0));
    EXPECT_EQ(values.version() == before, world.rank() == 0);
  });
}

TEST(Messages, ThatDisagreeFailAtBothEnds) {
  for (const std::vector<int>& hosts : {std::vector{0, 0}, std::vector{0, 1}}) {
    test::run_hosts(hosts, [](const Communicator& world) {
      const auto call = [&] {
        world.rank() == 0 ? send(world, Tensor::zeros({4}), 1, 7)
                          : void(receive(world, Tensor::zeros({4}, int32), 0, 7));
      };
      EXPECT_THAT(error_of(call),
                  testing::ContainsRegex("rank 0.* sends 4 float32 with tag 7, but rank 1.* expects 4 int32"));
    });
  }
}

TEST(Messages, NameAPeerThatHasLeftOrIsStuck) {
  for (const std::vector<int>& hosts : {std::vector{0, 0}, std::vector{0, 1}}) {
    test::run_hosts(hosts, [](const Communicator& world) {
      if (world.rank() == 1) return;
      EXPECT_THAT(error_of([&] { receive(world, Tensor::zeros({1}), 1); }),
                  testing::ContainsRegex("rank 1.* has left"));
    });
  }
  const auto both_send = [](const Communicator& world) {
    EXPECT_THAT(error_of([&] { send(world, Tensor::zeros({1}), 1 - world.rank(), 3); }),
                HasSubstr("is stuck, or has no receive with tag 3"));
  };
  test::run_ranks(2, both_send, {.timeout = 300ms});
}

TEST(Messages, TimeOutOnlyWhileSomebodyWaits) {
  const auto listen = [](const Communicator& world) {
    const Work listener = start_receive(world, Tensor::zeros({1}), 1 - world.rank());
    for (int round = 0; round < 30; ++round) {
      std::this_thread::sleep_for(50ms);
      barrier(world);
    }
    send(world, Tensor::zeros({1}), 1 - world.rank());
    listener.wait();
  };
  test::run_ranks(2, listen, {.timeout = 1s});
}

TEST(Messages, AnOpenReceiveEndsWhenAllOthersHaveLeft) {
  test::run_ranks(3, [](const Communicator& world) {
    if (world.rank() > 0) return;
    EXPECT_THAT(error_of([&] { receive(world, Tensor::zeros({1})); }), HasSubstr("has left"));
  });
}

TEST(Messages, AndCollectivesRefuseABroadcastViewAndGoOn) {
  test::run_ranks(2, [](const Communicator& world) {
    const Tensor view = Tensor::zeros({1}).broadcast_to({3});
    EXPECT_THROW(static_cast<void>(start_all_reduce(world, view)), InvalidArgument);
    EXPECT_THROW(broadcast(world, view, 0), InvalidArgument);
    EXPECT_THROW(receive(world, view), InvalidArgument);
    barrier(world);
  });
}

TEST(Messages, AReceiveThatNobodySendsToEndsWithItsCommunicator) {
  const Work work = start_receive(Communicator::alone(), Tensor::zeros({1}));
  EXPECT_THAT(error_of([&] { work.wait(); }), HasSubstr("was cancelled"));
  EXPECT_THROW(send(Communicator::alone(), Tensor::zeros({1}), 1), InvalidArgument);
}

}  // namespace
}  // namespace paddle_dp
