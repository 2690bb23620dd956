#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "collectives/algorithms/sparse_choice.h"
#include "tests/collectives/worlds.h"

namespace paddle_dp {
namespace {

using testing::ElementsAre;

// What one seeded trial gives each rank. Every rank can work out every other's input.
struct SparseTrial {
  uint32_t seed;
  int64_t height;
  int64_t most_rows;
  int64_t width;
  DType dtype;

  // Unsorted and repeated rows. One rank in four has none.
  SelectedRows input_of(int rank) const {
    std::mt19937_64 random(seed * 100 + rank);
    std::vector<int64_t> rows(random() % 4 == 0 ? 0 : most_rows - random() % (most_rows / 4 + 1));
    for (int64_t& row : rows) row = static_cast<int64_t>(random() % (random() % 2 == 0 ? height : height / 64 + 1));
    std::vector<float> values(rows.size() * width);
    for (float& value : values) value = static_cast<float>(random() % 2001) / 7 - 100;
    return {Tensor::from(rows), Tensor::from(values, {std::ssize(rows), width}).to(dtype), height};
  }
};

constexpr std::array<SparseTrial, 9> sparse_trials{{
    {1, 50, 0, 3, float32},
    {2, 1000, 40, 3, float32},
    {3, 1000, 40, 5, float16},
    {4, 7, 200, 2, float32},
    {5, 300, 1200, 4, bfloat16},
    {6, 300, 1200, 1, float64},
    {7, 100'000, 500, 130, float32},
    {8, INT64_MAX, 400, 130, float16},
    {9, 20, 10, 0, float32},
}};

using PlainTable = std::map<int64_t, std::vector<double>>;

// Adds as the collectives do: in float32 unless the type is float64.
void add_row(PlainTable& table, int64_t row, std::span<const double> values, DType dtype) {
  std::vector<double>& sum = table[row];
  sum.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    sum[i] = dtype == float64 ? sum[i] + values[i] : static_cast<float>(sum[i] + values[i]);
  }
}

// The plain sum over `count` ranks from `first` on, in the order of the tree.
PlainTable plain_sum(const SparseTrial& trial, int first, int count) {
  PlainTable table;
  if (count == 1) {
    const SelectedRows input = trial.input_of(first);
    const std::vector<double> values = input.value.to_vector<double>();
    const double* next = values.data();
    for (const int64_t row : input.rows.values<int64_t>()) {
      add_row(table, row, {std::exchange(next, next + trial.width), static_cast<size_t>(trial.width)}, trial.dtype);
    }
    return table;
  }
  const auto left = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)) / 2);
  table = plain_sum(trial, first, left);
  for (const auto& entry : plain_sum(trial, first + left, count - left))
    add_row(table, entry.first, entry.second, trial.dtype);
  return table;
}

void expect_table(const SelectedRows& got, const PlainTable& table, const SparseTrial& trial, double tolerance = 0) {
  std::vector<int64_t> rows;
  std::vector<double> values;
  for (const auto& entry : table) {
    rows.push_back(entry.first);
    values.insert(values.end(), entry.second.begin(), entry.second.end());
  }
  EXPECT_EQ(got.height, trial.height);
  EXPECT_EQ(got.rows.to_vector<int64_t>(), rows);
  ASSERT_EQ(to_string(got.value), to_string(Tensor::empty({std::ssize(rows), trial.width}, trial.dtype)));
  const std::vector<double> rounded = Tensor::from(values).to(trial.dtype).to_vector<double>();
  const std::vector<double> actual = got.value.to_vector<double>();
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= tolerance * (100 + std::abs(b)); };
  EXPECT_TRUE(std::equal(actual.begin(), actual.end(), rounded.begin(), is_near)) << "trial " << trial.seed;
}

TEST(Sparse, TheTrialsReachEveryAlgorithm) {
  std::set<SparseAlgorithm> chosen;
  for (const SparseTrial& trial : sparse_trials) {
    Lengths counts;
    for (int rank = 0; rank < 5; ++rank) counts.push_back(std::ssize(plain_sum(trial, rank, 1)));
    chosen.insert(choose_sparse_algorithm(counts, trial.height, trial.width * 4, true));
  }
  EXPECT_THAT(chosen, ElementsAre(SparseAlgorithm::gather, SparseAlgorithm::owners, SparseAlgorithm::dense));
}

TEST(Sparse, AllReduceIsThePlainSumWithTheSameBitsOnEveryRank) {
  test::for_each_world([](const Communicator& world) {
    for (const SparseTrial& trial : sparse_trials) {
      const SelectedRows sum = all_reduce(world, trial.input_of(world.rank()));
      // Across hosts the dense algorithm adds each host's ranks first.
      const double tolerance = world.local_size() == world.size() ? 0 : (is_half(trial.dtype) ? 1e-2 : 1e-5);
      if (world.rank() == 0) expect_table(sum, plain_sum(trial, 0, world.size()), trial, tolerance);
      const Tensor first = sum.value.clone();
      broadcast(world, first);
      EXPECT_TRUE(first.to_vector<double>() == sum.value.to_vector<double>());
      EXPECT_EQ(broadcast(world, sum).rows.to_vector<int64_t>(), sum.rows.to_vector<int64_t>());
    }
  });
}

TEST(Sparse, ALongResultIsSummedPieceByPiece) {
  const SparseTrial trial{13, 30'000, 16'000, 128, float32};
  for (const int ranks : {2, 3})
    test::run_ranks(ranks, [&](const Communicator& world) {
      const SelectedRows input = trial.input_of(world.rank());
      EXPECT_GT(input.rows.numel(), 0);
      const Tensor dense = to_dense(input);
      all_reduce(world, dense);
      const SelectedRows sum = all_reduce(world, input);
      EXPECT_GT(sum.rows.numel(), 4 * rows_in_a_piece(trial.width * 4));
      EXPECT_TRUE(to_dense(sum).to_vector<float>() == dense.to_vector<float>());
    });
}

TEST(Sparse, BroadcastGivesTheRootsMergedRows) {
  test::for_each_world([](const Communicator& world) {
    for (const SparseTrial& trial : std::span(sparse_trials).first(6)) {
      const int root = static_cast<int>(trial.seed) % world.size();
      expect_table(broadcast(world, trial.input_of(world.rank()), root), plain_sum(trial, root, 1), trial);
    }
  });
}

TEST(Sparse, KeepsRowsThatSumToZeroAndTheShapeOfARow) {
  test::for_each_world([](const Communicator& world) {
    for (const int64_t height : {4, 1000}) {
      const Tensor value = Tensor::from<float>({5, 1, -5, 0}, {4, 1, 1}).broadcast_to({4, 2, 3});
      const SelectedRows mean = all_reduce(world, {Tensor::from<int64_t>({3, 0, 3, 2}), value, height}, ReduceOp::mean);
      EXPECT_THAT(mean.rows.to_vector<int64_t>(), ElementsAre(0, 2, 3));
      EXPECT_EQ(mean.value.shape(), Shape({3, 2, 3}));
      EXPECT_THAT(mean.value.slice(1, 1, 1).slice(2, 2, 1).to_vector<float>(), ElementsAre(1, 0, 0));
    }
  });
}

}  // namespace
}  // namespace paddle_dp
