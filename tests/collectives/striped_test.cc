// Large calls between hosts, which every local rank helps to carry.
#include <cstring>

#include <gmock/gmock.h>
#include <paddle_dp/random.h>

#include "collectives/core/reduce.h"
#include "tests/collectives/worlds.h"
#include "tests/support/errors.h"

namespace paddle_dp {
namespace {

constexpr int64_t three_stripes = 800'003;  // Of float32.

// Counts what its rank sends through Gloo, and can spoil or hold up what it sends.
class WatchedEngine final : public Engine {
 public:
  std::string name() const override { return gloo_->name(); }
  std::unique_ptr<Links> make_links(int host, int host_count) override {
    return std::make_unique<WatchedLinks>(gloo_->make_links(host, host_count), *this);
  }

  std::function<void(const Transfer&)> on_send;

 private:
  struct WatchedLinks final : Links {
    WatchedLinks(std::unique_ptr<Links> links, WatchedEngine& its_engine)
        : inner(std::move(links)), engine(its_engine) {}
    std::string address_for(int host) const override { return inner->address_for(host); }
    void connect(const std::vector<std::string>& addresses) override { inner->connect(addresses); }
    void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives,
                  LinkObserver& observer) override {
      std::ranges::for_each(sends, engine.on_send);
      inner->exchange(sends, receives, observer);
    }
    void wake() override { inner->wake(); }

    std::unique_ptr<Links> inner;
    WatchedEngine& engine;
  };

  std::shared_ptr<Engine> gloo_ = open_gloo("127.0.0.1");
};

void run_watched(const std::vector<int>& hosts, const std::function<void(int rank, const Transfer&)>& on_send,
                 const std::function<void(Communicator)>& body, const CommunicatorOptions& options = {}) {
  test::run_ranks_on(hosts, body, [&](int rank) {
    const auto engine = std::make_shared<WatchedEngine>();
    engine->on_send = [&, rank](const Transfer& send) { on_send(rank, send); };
    return JobContext{.options = options, .engine = engine};
  });
}

bool has_same_bits(const Tensor& a, const Tensor& b) { return std::memcmp(a.address(), b.address(), a.bytes()) == 0; }

// The ranks of each host in their tree, and then the hosts in theirs.
Tensor sum_by_hosts(const std::vector<int>& hosts, const std::vector<Tensor>& inputs) {
  const auto sum_of = [](const std::vector<const std::byte*>& terms) {
    Tensor sum = Tensor::empty({three_stripes});
    reduce_in_order({}, terms, sum.data<std::byte>(), sum.bytes());
    return sum;
  };
  std::vector<std::vector<const std::byte*>> by_host(std::ranges::max(hosts) + 1);
  for (size_t rank = 0; rank < hosts.size(); ++rank) by_host[hosts[rank]].push_back(inputs[rank].data<std::byte>());
  std::vector<Tensor> held;
  std::vector<const std::byte*> sums;
  sums.reserve(by_host.size());
  for (const auto& terms : by_host) sums.push_back(held.emplace_back(sum_of(terms)).data<std::byte>());
  return sum_of(sums);
}

void expect_striped_calls_give(const Tensor& sum, const Communicator& world, const Tensor& input, const Tensor& whole) {
  whole.copy_from(input);
  all_reduce(world, whole);
  EXPECT_TRUE(has_same_bits(whole, sum));
  Lengths lopsided(world.size(), 7);
  lopsided[1] = 0;
  lopsided.back() = three_stripes - 7 * (world.size() - 2);
  for (const Lengths& lengths : {Lengths{}, lopsided}) {
    whole.copy_from(input);
    const Tensor part = Tensor::empty_like(own_part(world, whole, lengths));
    reduce_scatter(world, whole, part, ReduceOp::sum, lengths);
    EXPECT_TRUE(has_same_bits(whole, input));
    reduce_scatter(world, whole, own_part(world, whole, lengths), ReduceOp::sum, lengths);
    EXPECT_TRUE(has_same_bits(own_part(world, whole, lengths), part));
    all_gather(world, part, whole, lengths);
    EXPECT_TRUE(has_same_bits(whole, sum));
  }
}

TEST(Striped, SumsKeepTheirOrderOnEvenUnevenAndInterleavedHosts) {
  std::vector<Tensor> inputs(10);
  for (size_t rank = 0; rank < inputs.size(); ++rank) inputs[rank] = Generator(rank).normal({three_stripes});
  for (const std::vector<int>& hosts :
       {std::vector{0, 0, 1, 1}, {0, 1, 1, 0, 1, 1, 1}, {0, 0, 0, 1, 2, 1, 2, 1, 2, 2}}) {
    const Tensor sum = sum_by_hosts(hosts, inputs);
    test::run_hosts(hosts, [&](const Communicator& world) {
      expect_striped_calls_give(sum, world, inputs[world.rank()], Tensor::empty({three_stripes}));
      expect_striped_calls_give(sum, world, inputs[world.rank()], world.allocate({three_stripes}, float32));
    });
  }
}

// In this suite, so that it runs across MPI too.
TEST(Dense, AStripedMeanOfLargeHalvesDoesNotOverflow) {
  test::for_each_world([](const Communicator& world) {
    const Tensor values = Tensor::full({2 * three_stripes}, 61440, float16);
    const Tensor expected = values.clone();
    all_reduce(world, values, ReduceOp::mean);
    reduce_scatter(world, values, own_part(world, values), ReduceOp::mean);
    all_gather(world, own_part(world, values), values);
    EXPECT_TRUE(has_same_bits(values, expected));
  });
}

TEST(Striped, EveryRankSendsItsShareAndNoByteGoesTwice) {
  constexpr int64_t bytes = 6 << 20;
  std::array<int64_t, 6> sent{};
  const auto count = [&](int rank, const Transfer& send) { sent.at(rank) += send.bytes; };
  run_watched({0, 0, 0, 1, 1, 1}, count, [&](const Communicator& world) {
    const Tensor whole = Tensor::zeros({bytes}, uint8);
    const auto sent_in = [&](const std::function<void()>& call) {
      sent.at(world.rank()) = 0;
      call();
      return sent.at(world.rank()) / 1024 * 1024;  // Without the headers.
    };
    EXPECT_EQ(sent_in([&] { all_reduce(world, whole); }), bytes / 3);
    EXPECT_EQ(sent_in([&] { reduce_scatter(world, whole, own_part(world, whole)); }), bytes / 6);
    EXPECT_EQ(sent_in([&] { all_gather(world, own_part(world, whole), whole); }), bytes / 6);
  });
}

TEST(Striped, HostsThatDisagreeOnWhetherToStripeAllFail) {
  test::run_hosts({0, 0, 1, 1}, [](const Communicator& world) {
    EXPECT_THAT(test::error_of([&] { all_reduce(world, Tensor::zeros({world.rank() < 2 ? three_stripes : 5})); }),
                testing::HasSubstr("the ranks disagree"));
  });
}

TEST(Striped, ARankThatHangsInsideTheCallIsNamedAndNotThoseWhoWaitForIt) {
  std::latch others_have_failed(3);
  const auto hang = [&](int rank, const Transfer& send) {
    if (rank == 3 && send.bytes > three_stripes) others_have_failed.wait();
  };
  const auto body = [&](const Communicator& world) {
    EXPECT_THAT(test::error_of([&] { all_reduce(world, Tensor::zeros({three_stripes})); }),
                testing::HasSubstr("rank 3 on host h1 is stuck"));
    if (world.rank() != 3) others_have_failed.count_down();
  };
  run_watched({0, 0, 1, 1}, hang, body, {.timeout = std::chrono::milliseconds(1500)});
}

TEST(Striped, AWrongProofOnAnyRailEndsTheSetUpOfAllRanks) {
  const auto spoil = [](int rank, const Transfer& send) {
    if (rank == 3) send.data[0] ^= std::byte{1};
  };
  EXPECT_THAT(test::error_of([&] {
                run_watched({0, 0, 1, 1}, spoil, [](const Communicator&) { ADD_FAILURE(); });
              }),
              testing::ContainsRegex("cannot connect"));
}

}  // namespace
}  // namespace paddle_dp
