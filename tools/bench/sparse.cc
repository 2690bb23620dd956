// Times the allreduce of unmerged SelectedRows.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "runtime/base/check.h"
#include "tools/bench/bench.h"

namespace paddle_dp::bench {
namespace {

constexpr int64_t table_height = 1'000'000;
constexpr int64_t table_width = 64;

// Zipf's law on all positive integers, by rejection (Devroye, Non-Uniform Random Variate Generation, X.6).
int64_t draw_zipf(std::mt19937_64& random) {
  constexpr double tail = 0.1;  // The exponent is 1.1.
  const double b = std::pow(2, tail);
  std::uniform_real_distribution<double> uniform;
  for (;;) {
    const double x = std::floor(std::pow(1 - uniform(random), -1 / tail));
    const double t = std::pow(1 + 1 / x, tail);
    if (x < 9e18 && uniform(random) * x * (t - 1) / (b - 1) <= t / b) return static_cast<int64_t>(x);
  }
}

std::vector<int64_t> draw_rows(const std::string& name, int rank) {
  std::mt19937_64 random(rank);
  if (name.starts_with("every-row")) {
    std::vector<int64_t> rows(table_height);
    std::iota(rows.begin(), rows.end(), 0);
    if (name.ends_with("shuffled")) std::shuffle(rows.begin(), rows.end(), random);
    return rows;
  }
  std::vector<int64_t> rows(std::stoi(name.substr(name.find('-') + 1)));
  for (int64_t& row : rows)
    row = (name.starts_with("zipf") ? draw_zipf(random) : static_cast<int64_t>(random() >> 1)) % table_height;
  return rows;
}

float element_of(int64_t row, int64_t column) { return static_cast<float>((row + column) & 7); }

void write_rows(const std::vector<int64_t>& rows, const Tensor& value) {
  auto* next = value.data<float>();
  for (const int64_t row : rows) {
    for (int64_t column = 0; column < table_width; ++column) *next++ = element_of(row, column);
  }
}

// `repeats` says how often each row of the table occurs on all ranks together.
bool is_right_sum(const SelectedRows& sum, std::span<const float> repeats) {
  const std::span<const int64_t> rows = sum.rows.values<const int64_t>();
  const float* next = sum.value.data<float>();
  int64_t seen = 0;
  int wrong = 0;
  for (int64_t row = 0; row < table_height; ++row) {
    if (repeats[row] == 0) continue;
    if (seen == std::ssize(rows) || rows[seen++] != row) return false;
    for (int64_t column = 0; column < table_width; ++column)
      wrong |= *next++ != repeats[row] * element_of(row, column) ? 1 : 0;
  }
  return seen == std::ssize(rows) && wrong == 0;
}

nlohmann::json measure_case(const Communicator& world, const std::string& name, int rounds) {
  const std::vector<int64_t> rows = draw_rows(name, world.rank());
  std::vector<float> repeats(table_height);
  for (const int64_t row : rows) ++repeats[row];
  all_reduce(world, Tensor::wrap(std::span(repeats)));
  const SelectedRows input{Tensor::from(rows), Tensor::empty({std::ssize(rows), table_width}), table_height};
  const bool beside_dense = input.value.size(0) == table_height;

  std::vector<double> sparse_times;
  std::vector<double> dense_times;
  for (int round = -warm_up; round < rounds; ++round) {
    write_rows(rows, input.value);
    SelectedRows sum;
    const double time = time_slowest(world, [&] { sum = all_reduce(world, input); });
    require<Error>(is_right_sum(sum, repeats), "{} gave a wrong result on rank {}", name, world.rank());
    if (round >= 0) sparse_times.push_back(time);
    if (round < 0 || !beside_dense) continue;
    write_rows(rows, input.value);
    dense_times.push_back(time_slowest(world, [&] { all_reduce(world, input.value); }));
  }
  nlohmann::json row{{"case", name}, {"us", {{"ours", quantile(sparse_times, 0.5)}}}};
  if (beside_dense) {
    row["us"]["dense"] = quantile(dense_times, 0.5);
    row["ratio"]["ours/dense"] = paired_ratio(sparse_times, dense_times);
  }
  return row;
}

}  // namespace

nlohmann::json run_sparse(const Communicator& world, const Options& options) {
  if (world.rank() == 0) {
    fmt::print("sparse allreduce on a {} x {} float32 table, on {} ranks through {}\n", table_height, table_width,
               world.size(), world.backend());
  }
  nlohmann::json rows = nlohmann::json::array();
  for (const std::string& name : options.cases) {
    const nlohmann::json& row = rows.emplace_back(measure_case(world, name, options.rounds > 0 ? options.rounds : 11));
    if (world.rank() != 0) continue;
    fmt::print("{:<20}{:>10.0f} us", name, row["us"]["ours"].get<double>());
    if (row.contains("ratio")) {
      fmt::print(", {:.2f} times the dense allreduce's {:.0f} us", row["ratio"]["ours/dense"]["median"].get<double>(),
                 row["us"]["dense"].get<double>());
    }
    fmt::print("\n");
  }
  return rows;
}

}  // namespace paddle_dp::bench
