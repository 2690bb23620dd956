// The order and the precision of sums.
#include <bit>
#include <random>

#include <gmock/gmock.h>

#include "tests/collectives/worlds.h"

namespace paddle_dp {
namespace {

std::vector<float> noise_of(int rank, int64_t length) {
  std::mt19937 random(rank);
  std::vector<float> values(length);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

std::vector<float> tree_sum(int first, int count, int64_t length, DType dtype) {
  if (count == 1) return Tensor::from(noise_of(first, length)).to(dtype).to_vector<float>();
  const auto left = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)) / 2);
  std::vector<float> sum = tree_sum(first, left, length, dtype);
  const std::vector<float> right = tree_sum(first + left, count - left, length, dtype);
  std::transform(sum.begin(), sum.end(), right.begin(), sum.begin(), std::plus<>());
  return sum;
}

void expect_tree_sums(const std::vector<int>& hosts, DType dtype, std::initializer_list<int64_t> lengths) {
  const int64_t most = std::max(lengths);
  const Tensor expected = Tensor::from(tree_sum(0, static_cast<int>(hosts.size()), most, dtype)).to(dtype);
  test::run_hosts(hosts, [&](const Communicator& world) {
    const Tensor input = Tensor::from(noise_of(world.rank(), most));
    for (const int64_t length : lengths) {
      for (const Tensor& buffer : {Tensor::empty({length}, dtype), world.allocate({length}, dtype)}) {
        buffer.copy_from(input.slice(0, 0, length));
        all_reduce(world, buffer);
        EXPECT_TRUE(buffer.to_vector<float>() == expected.slice(0, 0, length).to_vector<float>())
            << to_string(buffer) << " on " << world.size() << " ranks through " << world.backend();
      }
    }
  });
}

TEST(Order, OneHostAddsInTheTreeAndRoundsHalvesOnce) {
  for (const DType dtype : {float32, float16, bfloat16}) {
    for (const int size : {3, 4, 7}) expect_tree_sums(std::vector<int>(size), dtype, {6, 900, 40'000});
  }
}

TEST(Order, SixtyFourRanks) {
  for (const int size : {21, 64}) expect_tree_sums(std::vector<int>(size), float32, {6, 5000});
}

TEST(Order, HostsOfTwoOrOfOneAddAsOneHostDoes) {
  expect_tree_sums({0, 0, 1, 1, 2, 2, 3}, float32, {6, 900, 40'000});
  expect_tree_sums({0, 1, 2, 3, 4, 5}, float16, {6, 900, 40'000});
}

}  // namespace
}  // namespace paddle_dp
