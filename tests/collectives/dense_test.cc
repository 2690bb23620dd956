// Every dense collective against a plain loop.
#include <cmath>
#include <cstring>
#include <numeric>

#include <gmock/gmock.h>

#include "tests/collectives/worlds.h"

namespace paddle_dp {
namespace {

using test::for_each_world;
using testing::Each;
using testing::ElementsAre;

constexpr std::array all_types{float16, bfloat16, float32, float64, uint8, int8, int16, int32, int64};
constexpr std::array all_ops{ReduceOp::sum, ReduceOp::mean, ReduceOp::min, ReduceOp::max, ReduceOp::product};
constexpr std::array<int64_t, 6> short_lengths{0, 1, 3, 17, 1031, 5003};
// Past every size at which an algorithm changes or takes another round.
constexpr std::array<int64_t, 2> long_lengths{70'001, 3'000'017};
constexpr int64_t period = 251;

// From 1 to 3, so that sums and products over five ranks are exact in every type.
double sample(int rank, int64_t index) { return 1 + (index % period * (rank + 2) / 3 + rank) % 3; }

// `length` elements from `first` on of a sequence that repeats. Copying whole periods keeps long ones quick.
Tensor repeating(int64_t first, int64_t length, DType dtype, const std::function<double(int64_t)>& element) {
  std::vector<double> values(period);
  for (int64_t i = 0; i < period; ++i) values[i] = element(first + i);
  const Tensor once = Tensor::from(values).to(dtype);
  Tensor tensor = Tensor::empty({length}, dtype);
  for (int64_t at = 0; at < tensor.bytes(); at += once.bytes()) {
    std::memcpy(tensor.data<char>() + at, once.address(), std::min(once.bytes(), tensor.bytes() - at));
  }
  return tensor;
}

Tensor samples(int rank, int64_t first, int64_t length, DType dtype) {
  return repeating(first, length, dtype, [&](int64_t i) { return sample(rank, i); });
}

Tensor reduced_samples(int ranks, ReduceOp op, int64_t first, int64_t length, DType dtype) {
  return repeating(first, length, dtype, [&](int64_t i) {
    double result = sample(0, i);
    for (int rank = 1; rank < ranks; ++rank) {
      const double next = sample(rank, i);
      if (op == ReduceOp::sum || op == ReduceOp::mean) result += next;
      if (op == ReduceOp::min) result = std::min(result, next);
      if (op == ReduceOp::max) result = std::max(result, next);
      if (op == ReduceOp::product) result *= next;
    }
    return op == ReduceOp::mean ? result / ranks : result;
  });
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.bytes() == b.bytes() && (a.bytes() == 0 || std::memcmp(a.address(), b.address(), a.bytes()) == 0);
}

// Rank 1 gets nothing, and the later ranks more and more.
Lengths unequal_lengths(int64_t total, int ranks) {
  Lengths lengths(ranks);
  for (int rank = 2; rank < ranks; ++rank) lengths[rank] = total * rank / (ranks * ranks);
  lengths[0] = total - std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  return lengths;
}

int64_t start_of(const Lengths& lengths, int rank) {
  return std::accumulate(lengths.begin(), lengths.begin() + rank, int64_t{0});
}

// Calls `check` with uninitialised buffers of each type and length: private ones, allocated ones at an offset that
// differs by rank, and the two mixed.
void for_each_buffer(const std::function<void(const Communicator&, const Tensor&)>& check) {
  for_each_world([&](const Communicator& world) {
    const auto check_lengths = [&](DType dtype, std::span<const int64_t> lengths) {
      const Tensor allocated = world.allocate({lengths.back() + world.size()}, dtype);
      for (const int64_t length : lengths) {
        SCOPED_TRACE(to_string(allocated) + ", length " + std::to_string(length) + ", on " + world.backend() +
                     ", rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size()));
        const Tensor mapped = allocated.slice(0, world.rank(), length);
        check(world, mapped);
        check(world, Tensor::empty({length}, dtype));
        if (length == long_lengths[0]) check(world, world.rank() == 1 ? Tensor::empty({length}, dtype) : mapped);
      }
    };
    // A call between hosts is a hundred times slower, and there the type matters only to the sums.
    const bool on_one_host = world.local_size() == world.size();
    for (const DType dtype : all_types) {
      check_lengths(dtype, std::span(short_lengths).last(on_one_host || dtype == float32 ? short_lengths.size() : 1));
    }
    check_lengths(bfloat16, std::span(long_lengths).first(1));
    check_lengths(float32, std::span(long_lengths).first(on_one_host || world.size() == 2 ? 2 : 1));
  });
}

std::span<const ReduceOp> ops_for(const Tensor& buffer) {
  constexpr static std::array for_integers{ReduceOp::sum, ReduceOp::min, ReduceOp::max, ReduceOp::product};
  if (buffer.numel() > short_lengths.back()) return std::span(all_ops).first(1);
  if (is_floating(buffer.dtype())) return all_ops;
  return for_integers;
}

TEST(Dense, Reduce) {
  for_each_buffer([](const Communicator& world, const Tensor& buffer) {
    const int root = world.size() / 2;
    const ReduceOp op = ops_for(buffer).back();
    const Tensor own = samples(world.rank(), 0, buffer.numel(), buffer.dtype());
    buffer.copy_from(own);
    reduce(world, buffer, root, op);
    EXPECT_TRUE(same_bits(
        buffer, world.rank() == root ? reduced_samples(world.size(), op, 0, buffer.numel(), buffer.dtype()) : own));
  });
}

TEST(Dense, ReduceOfSeveralChunks) {
  test::run_hosts({0, 1}, [](const Communicator& world) {
    const int64_t length = (4 << 20) + 77;
    const Tensor values = samples(world.rank(), 0, length, float32);
    start_reduce(world, values, 1, ReduceOp::mean).wait();
    EXPECT_EQ(same_bits(values, reduced_samples(2, ReduceOp::mean, 0, length, float32)), world.rank() == 1);
  });
}

TEST(Dense, ScatterThenGather) {
  for_each_world([](const Communicator& world) {
    for (const int64_t total : {0, 17, 70'001}) {
      for (const Lengths& lengths : {even_lengths(total, world.size()), unequal_lengths(total, world.size())}) {
        const int last = world.size() - 1;
        const Tensor whole = samples(0, 0, total, int16);
        const Tensor part = Tensor::empty({lengths[world.rank()]}, int16);
        scatter(world, world.rank() == last ? whole : Tensor(), part, last, world.rank() == last ? lengths : Lengths());
        EXPECT_TRUE(same_bits(part, own_part(world, whole, lengths)));
        const Tensor started = Tensor::zeros(part.shape(), int16);
        start_scatter(world, whole, started, 0, lengths).wait();
        EXPECT_TRUE(same_bits(started, part));
        const Tensor gathered = Tensor::zeros({total, 2}, int16).slice(1, 0, 1);
        start_gather(world, part, world.rank() == 0 ? gathered : Tensor(), 0, lengths).wait();
        EXPECT_TRUE(world.rank() != 0 || same_bits(gathered.contiguous(), whole));
      }
    }
  });
}

TEST(Dense, BoolsAndBits) {
  test::run_hosts({0, 1, 1}, [](const Communicator& world) {
    const auto reduced = [&](const std::vector<int64_t>& own, DType dtype, ReduceOp op) {
      const Tensor values = Tensor::from(own).to(dtype);
      all_reduce(world, values, op);
      return values.to_vector<int64_t>();
    };
    const int64_t rank = world.rank();
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::max, ReduceOp::bitwise_or})
      EXPECT_THAT(reduced({0, rank, 1}, bool8, op), ElementsAre(0, 1, 1));
    for (const ReduceOp op : {ReduceOp::product, ReduceOp::min, ReduceOp::bitwise_and})
      EXPECT_THAT(reduced({0, rank, 1}, bool8, op), ElementsAre(0, 0, 1));
    EXPECT_THAT(reduced({256 << rank, -1}, int16, ReduceOp::bitwise_xor), ElementsAre(7 * 256, -1));
    EXPECT_THAT(reduced({-rank, 100}, int8, ReduceOp::min), ElementsAre(-2, 100));
    EXPECT_THAT(reduced({-1, 32767}, int16, ReduceOp::product), ElementsAre(-1, 32767));
    EXPECT_THROW(all_reduce(world, Tensor::zeros({1}), ReduceOp::bitwise_or), InvalidArgument);
    EXPECT_THROW(all_reduce(world, Tensor::zeros({1}, bool8), ReduceOp::mean), InvalidArgument);
  });
}

TEST(Dense, AllReduce) {
  for_each_buffer([](const Communicator& world, const Tensor& buffer) {
    for (const ReduceOp op : ops_for(buffer)) {
      buffer.copy_from(samples(world.rank(), 0, buffer.numel(), buffer.dtype()));
      all_reduce(world, buffer, op);
      EXPECT_TRUE(same_bits(buffer, reduced_samples(world.size(), op, 0, buffer.numel(), buffer.dtype())))
          << "op " << static_cast<int>(op);
    }
  });
}

TEST(Dense, Broadcast) {
  for_each_buffer([](const Communicator& world, const Tensor& buffer) {
    for (const int root : {0, world.size() - 1}) {
      buffer.copy_from(samples(world.rank(), 0, buffer.numel(), buffer.dtype()));
      broadcast(world, buffer, root);
      EXPECT_TRUE(same_bits(buffer, samples(root, 0, buffer.numel(), buffer.dtype())));
    }
  });
}

TEST(Dense, ReduceScatter) {
  for_each_buffer([](const Communicator& world, const Tensor& whole) {
    const Tensor input = samples(world.rank(), 0, whole.numel(), whole.dtype());
    const Lengths even = even_lengths(whole.numel(), world.size());
    for (const ReduceOp op : ops_for(whole)) {
      whole.copy_from(input);
      const Tensor apart = Tensor::empty({even[world.rank()]}, whole.dtype());
      reduce_scatter(world, whole, apart, op);
      EXPECT_TRUE(same_bits(
          apart, reduced_samples(world.size(), op, start_of(even, world.rank()), apart.numel(), whole.dtype())));
      EXPECT_TRUE(same_bits(whole, input));
    }
    const Lengths lengths = unequal_lengths(whole.numel(), world.size());
    const Tensor part = own_part(world, whole, lengths);
    reduce_scatter(world, whole, part, ReduceOp::sum, lengths);
    own_part(world, input, lengths)
        .copy_from(
            reduced_samples(world.size(), ReduceOp::sum, start_of(lengths, world.rank()), part.numel(), whole.dtype()));
    EXPECT_TRUE(same_bits(whole, input));
  });
}

TEST(Dense, AllGather) {
  for_each_buffer([](const Communicator& world, const Tensor& whole) {
    for (const Lengths& lengths :
         {even_lengths(whole.numel(), world.size()), unequal_lengths(whole.numel(), world.size())}) {
      const Tensor part = samples(world.rank(), 0, lengths[world.rank()], whole.dtype());
      own_part(world, whole, lengths).copy_from(part);
      all_gather(world, own_part(world, whole, lengths), whole, lengths);
      for (int rank = 0; rank < world.size(); ++rank) {
        EXPECT_TRUE(same_bits(whole.slice(0, start_of(lengths, rank), lengths[rank]),
                              samples(rank, 0, lengths[rank], whole.dtype())));
      }
      EXPECT_TRUE(same_bits(all_gather(world, part), whole));
    }
  });
}

TEST(Dense, AllToAll) {
  for_each_buffer([](const Communicator& world, const Tensor& input) {
    const auto lengths_of = [&](int sender) {
      Lengths lengths = unequal_lengths(input.numel(), world.size());
      std::rotate(lengths.begin(), lengths.begin() + sender * 2 % world.size(), lengths.end());
      return lengths;
    };
    input.copy_from(samples(world.rank(), 0, input.numel(), input.dtype()));
    const Lengths received = exchange_lengths(world, lengths_of(world.rank()));
    const Tensor output = Tensor::empty({start_of(received, world.size())}, input.dtype());
    all_to_all(world, input, output, lengths_of(world.rank()), received);
    for (int sender = 0; sender < world.size(); ++sender) {
      const Lengths sent = lengths_of(sender);
      EXPECT_TRUE(same_bits(output.slice(0, start_of(received, sender), received[sender]),
                            samples(sender, start_of(sent, world.rank()), sent[world.rank()], input.dtype())));
    }
  });
}

TEST(Dense, ALongBroadcastGoesPastTheCacheAtAnyAlignment) {
  test::run_ranks(2, [](const Communicator& world) {
    constexpr int64_t length = (9 << 20) + 5;
    const Tensor buffer = world.allocate({length + 3}, uint8).slice(0, 3 * world.rank(), length);
    buffer.copy_from(samples(world.rank(), 0, length, uint8));
    broadcast(world, buffer);
    EXPECT_TRUE(same_bits(buffer, samples(0, 0, length, uint8)));
  });
}

TEST(Dense, StridedTensorsRowsAndScalars) {
  for_each_world([](const Communicator& world) {
    const auto size = static_cast<float>(world.size());
    const Tensor table = Tensor::from<float>({1, 2, 3, 4, 5, 6}, {3, 2});
    all_reduce(world, table.slice(1, 1, 1));
    EXPECT_THAT(table.to_vector<float>(), ElementsAre(1, 2 * size, 3, 4 * size, 5, 6 * size));

    const Tensor rows = all_gather(world, Tensor::full({2, world.rank()}, world.rank()).transpose(0, 1));
    EXPECT_EQ(rows.shape(), Shape({world.size() * (world.size() - 1) / 2, 2}));
    EXPECT_THAT(rows.slice(0, rows.size(0) - world.size() + 1, world.size() - 1).to_vector<float>(), Each(size - 1));

    const Tensor ranks = Tensor::zeros({world.size(), 2}, int32);
    all_gather(world, Tensor::full({1}, world.rank(), int32), ranks.slice(1, 1, 1));
    EXPECT_EQ(ranks.to_vector<int32_t>().back(), world.size() - 1);
    EXPECT_EQ(all_gather(world, Tensor::full({}, 1)).shape(), Shape({world.size()}));
  });
}

TEST(Dense, MinAndMaxKeepANanAndIntegersWrap) {
  for_each_world([](const Communicator& world) {
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      const Tensor values = Tensor::zeros({world.size(), 40});
      own_part(world, values).fill(NAN);
      all_reduce(world, values, op);
      EXPECT_THAT(values.to_vector<float>(), Each(testing::IsNan()));
    }
    const Tensor large = Tensor::from<int32_t>({INT32_MAX});
    all_reduce(world, large);
    EXPECT_EQ(large.values<int32_t>()[0], static_cast<int32_t>(uint32_t{INT32_MAX} * world.size()));
  });
}

TEST(Dense, AMeanOfLargeHalvesDoesNotOverflow) {
  for_each_world([](const Communicator& world) {
    const Tensor values = Tensor::full({world.size()}, 61440, float16);
    const Tensor part = Tensor::empty({1}, float16);
    reduce_scatter(world, values, part, ReduceOp::mean);
    EXPECT_EQ(part.item(), 61440);
    all_reduce(world, values, ReduceOp::mean);
    EXPECT_THAT(values.to_vector<float>(), Each(61440));
  });
}

TEST(Dense, StartedCallsKeepTheirOrderAndMarkWhatTheyWrite) {
  for_each_world([](const Communicator& world) {
    const int size = world.size();
    const Tensor whole = Tensor::full({size * 3000}, world.rank() + 1);
    const Tensor exchanged = Tensor::empty_like(whole);
    const uint64_t version = whole.version();
    const std::vector<Work> started{start_broadcast(world, whole, size - 1),
                                    start_reduce_scatter(world, whole, own_part(world, whole)),
                                    start_all_gather(world, own_part(world, whole), whole),
                                    start_barrier(world),
                                    start_all_reduce(world, whole),
                                    start_all_to_all(world, whole, exchanged)};
    all_reduce(world, exchanged);
    for (const Work& work : started) EXPECT_TRUE(work.done());
    started.back().wait();
    EXPECT_THAT(exchanged.to_vector<float>(), Each(size * size * size * size));
    EXPECT_GT(whole.version(), version);
  });
}

TEST(Dense, SplitOrdersByKeyAndKeepsItsOwnCalls) {
  for_each_world([](const Communicator& world) {
    const Tensor allocated = world.allocate({50'000}, int32);
    EXPECT_TRUE(same_bits(allocated, Tensor::zeros({50'000}, int32)));
    const Communicator half = world.split(world.rank() % 2, -world.rank());
    std::vector<int32_t> members;
    for (int rank = world.size() - 1; rank >= 0; --rank) {
      if (rank % 2 == world.rank() % 2) members.push_back(rank);
    }
    EXPECT_EQ(all_gather(half, Tensor::from<int32_t>({world.rank()})).to_vector<int32_t>(), members);
    EXPECT_EQ(members.at(half.rank()), world.rank());

    if (world.rank() % 2 == 1) barrier(half);
    allocated.fill(world.rank());
    all_reduce(half, allocated);
    EXPECT_TRUE(
        same_bits(allocated, Tensor::full({50'000}, std::accumulate(members.begin(), members.end(), 0), int32)));
    barrier(world);
  });
}

}  // namespace
}  // namespace paddle_dp
