// Bad arguments, and ranks that disagree, leave or stall. process_test.cc has the ranks that die.
#include <future>

#include <gmock/gmock.h>

#include "collectives/shm/handover.h"
#include "tests/collectives/worlds.h"
#include "tests/support/errors.h"

namespace paddle_dp {
namespace {

using std::chrono::milliseconds;
using test::error_of;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// The last rank is the odd one: beside the others, alone on its host, and beside its leader on another host.
const std::vector<std::vector<int>> fault_layouts{{0, 0, 0}, {0, 0, 1}, {0, 1, 1}};

// Runs `call(world, is_odd)` on every layout, and expects every rank to throw a message that matches.
void expect_all_throw(const std::function<void(const Communicator&, bool)>& call,
                      const testing::Matcher<std::string>& message) {
  for (const std::vector<int>& hosts : fault_layouts) {
    test::run_hosts(hosts, [&](const Communicator& world) {
      EXPECT_THAT(error_of([&] { call(world, world.rank() == 2); }), message) << "rank " << world.rank();
      EXPECT_THROW(barrier(world), CommunicationError);
    });
  }
}

auto shows_both(const std::string& usual, const std::string& odd) {
  return ContainsRegex("the ranks disagree: rank [01].* " + usual + ".*, but rank 2.* " + odd);
}

SelectedRows one_row(int64_t row, int64_t height, int64_t width) {
  return {Tensor::from<int64_t>({row}), Tensor::zeros({1, width}), height};
}

TEST(Disagreement, OnKindLengthTypeOpOrRoot) {
  const auto zeros = [](int64_t length, DType dtype = float32) { return Tensor::zeros({length}, dtype); };
  expect_all_throw([&](auto& world, bool odd) { odd ? barrier(world) : all_reduce(world, zeros(4)); },
                   shows_both("all_reduce #1 of 4", "barrier #1"));
  expect_all_throw([&](auto& world, bool odd) { all_reduce(world, zeros(odd ? 2'000'000 : 0)); },
                   shows_both("of 0 float32", "of 2000000 float32"));
  expect_all_throw([&](auto& world, bool odd) { start_all_reduce(world, zeros(4, odd ? int32 : float32)).wait(); },
                   shows_both("4 float32", "4 int32"));
  expect_all_throw([&](auto& world, bool odd) { all_reduce(world, zeros(4), odd ? ReduceOp::mean : ReduceOp::sum); },
                   shows_both("\\(sum\\)", "\\(mean\\)"));
  expect_all_throw([&](auto& world, bool odd) { broadcast(world, zeros(4), odd ? 2 : 0); },
                   shows_both("from root 0", "from root 2"));
  expect_all_throw([&](auto& world, bool odd) { world.allocate({odd ? 9 : 8}, uint8); },
                   shows_both("allocate #1 of 8", "allocate #1 of 9"));
}

TEST(Disagreement, OnTheParts) {
  expect_all_throw(
      [](auto& world, bool odd) {
        const Tensor whole = Tensor::zeros({6});
        const Lengths lengths = odd ? Lengths{1, 2, 3} : Lengths{3, 2, 1};
        all_gather(world, own_part(world, whole, lengths), whole, lengths);
      },
      shows_both("lengths hash to", "lengths hash to"));
  expect_all_throw(
      [](auto& world, bool odd) {
        all_gather(world, Tensor::zeros({2, odd ? 5 : 4}));
      },
      shows_both("rows of 4", "rows of 5"));
  expect_all_throw([](auto& world, bool odd) { all_to_all(world, Tensor::zeros({3}), Tensor::zeros({odd ? 4 : 3})); },
                   ContainsRegex("rank 0.* sends 1 float32 to rank 2.*, which expects 2"));
}

TEST(Disagreement, OnASparseTable) {
  expect_all_throw([](auto& world, bool odd) { std::ignore = all_reduce(world, one_row(1, odd ? 11 : 10, 4)); },
                   shows_both("height 10", "height 11"));
  expect_all_throw([](auto& world, bool odd) { std::ignore = broadcast(world, one_row(1, 10, odd ? 5 : 4)); },
                   shows_both("rows of 4", "rows of 5"));
  expect_all_throw([](auto& world, bool odd) { std::ignore = all_reduce(world, one_row(odd ? 10 : 9, 10, 4)); },
                   HasSubstr("the index 10 is outside a table of 10 rows"));
}

TEST(Fault, ARankThatGivesUpTellsWhy) {
  expect_all_throw(
      [](auto& world, bool odd) {
        if (odd) world.abort("bad line 7");
        barrier(world);
      },
      ContainsRegex("rank 2.* has given up: bad line 7"));
}

TEST(Fault, AnAbortReachesTheGroupsThatWereSplitOff) {
  for (const std::vector<int>& hosts : fault_layouts) {
    test::run_hosts(hosts, [&](const Communicator& world) {
      const Communicator grandchild = world.split(0).split(0, -world.rank());
      if (world.rank() == 2) world.abort("bad line 7");
      EXPECT_THAT(error_of([&] { barrier(grandchild); }), ContainsRegex("rank 2.* has given up: bad line 7"));
    });
  }
}

TEST(Fault, ARankThatLeavesEarlyIsNamed) {
  for (const std::vector<int>& hosts : fault_layouts) {
    for (const int leaver : {0, 2}) {
      test::run_hosts(hosts, [&](const Communicator& world) {
        barrier(world);
        if (world.rank() == leaver) return;
        try {
          all_reduce(world, Tensor::zeros({4}));
          ADD_FAILURE() << "the call has returned";
        } catch (const CommunicationError& error) {
          EXPECT_THAT(error.what(), ContainsRegex("all_reduce #2: rank " + std::to_string(leaver) + ".* has left"));
          EXPECT_EQ(error.rank(), world.rank());
          EXPECT_EQ(error.peer(), leaver);
        }
      });
    }
  }
}

TEST(Fault, AStalledRankDrawsAWarningAndThenAnError) {
  for (const std::vector<int>& hosts : fault_layouts) {
    std::latch others_have_failed(2);
    testing::internal::CaptureStderr();
    const auto stall = [&](const Communicator& world) {
      if (world.rank() == 2) return others_have_failed.wait();
      EXPECT_THAT(error_of([&] { all_reduce(world, Tensor::zeros({4})); }), ContainsRegex("rank 2.* is stuck"));
      others_have_failed.count_down();
    };
    test::run_hosts(hosts, stall, {.timeout = milliseconds(1500), .stall_warning = milliseconds(500)});
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                ContainsRegex("all_reduce #1 of 4 float32 \\(sum\\) has waited [0-9.]+ s for rank 2"));
  }
}

TEST(Fault, UnwindingDoesNotWaitForAStartedCall) {
  std::latch has_unwound(1);
  test::run_ranks(2, [&](const Communicator& world) {
    if (world.rank() == 1) {
      const Communicator copy = world.split(0);
      has_unwound.wait();
      EXPECT_THAT(error_of([&] { barrier(copy), barrier(copy); }), HasSubstr("rank 0 has given up after an error"));
      return;
    }
    EXPECT_EQ(error_of([&] {
                const Communicator copy = world.split(0);
                const Work pending = start_barrier(copy);
                throw Error("bad input");
              }),
              "bad input");
    has_unwound.count_down();
  });
}

TEST(Fault, AProcessWithAnotherTokenGetsNoSharedMemory) {
  testing::internal::CaptureStderr();
  const Topology leader = make_topology(0, {0, 0}, [](int) { return ""; });
  const Topology member = make_topology(1, {0, 0}, [](int) { return ""; });
  const auto deadline = Clock::now() + std::chrono::seconds(60);
  Handover host(true);
  auto admitted = std::async([&] { host.connect(leader, 0, "right", deadline); });
  EXPECT_THAT(error_of([&] { Handover(false).connect(member, host.address(), "wrong", deadline); }),
              HasSubstr("has refused this process"));
  EXPECT_NO_THROW(Handover(false).connect(member, host.address(), "right", deadline));
  admitted.get();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("refused a process that does not belong to this job"));
}

TEST(Arguments, BadOnesAreRefusedAndBreakNothing) {
  test::run_ranks(2, [](const Communicator& world) {
    const Tensor whole = Tensor::zeros({6});
    const Tensor part = Tensor::zeros({3});
    const auto expect_refusal = [](const std::function<void()>& call, const char* message) {
      EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(HasSubstr(message)));
    };
    expect_refusal([&] { all_reduce(world, Tensor()); }, "the tensor is undefined");
    expect_refusal([&] { broadcast(world, whole, 2); }, "the root is 2, but the ranks are 0 to 1");
    expect_refusal([&] { all_reduce(world, whole.to(int32), ReduceOp::mean); }, "a mean needs a floating type");
    expect_refusal([&] { all_gather(world, part, whole, {6}); }, "1 lengths were given for 2 ranks");
    expect_refusal([&] { all_gather(world, part, whole, {7, -1}); }, "the lengths [7, -1] do not cut");
    expect_refusal([&] { all_gather(world, part, whole, {2, 4}); }, "which float32[3] on cpu does not");
    expect_refusal([&] { all_gather(world, part.to(int32), whole); }, "need one type and one device");
    expect_refusal([&] { reduce_scatter(world, whole, whole.slice(0, 1, 3)); }, "the part overlaps the whole");
    expect_refusal([&] { all_to_all(world, whole, whole); }, "the output overlaps the input");
    expect_refusal([&] { world.allocate({-1}, float32); }, "no tensor can have the shape");
    expect_refusal([&] { std::ignore = all_reduce(world, one_row(0, 1, 1), ReduceOp::max); }, "a sum or a mean");
    barrier(world);
    EXPECT_THAT(error_of([&] { world.allocate({int64_t{1} << 50}, uint8); }), HasSubstr("out of memory"));
  });
}

}  // namespace
}  // namespace paddle_dp
