#pragma once

#include <unordered_set>

#include <paddle_dp/communicator.h>

// Summaries of the training data, in bounded memory. They do not depend on which rank saw which sample.
namespace paddle_dp::models {

/// The mean and standard deviation of each of a sample's numbers, from exact sums.
class Moments {
 public:
  explicit Moments(int64_t numbers) : sums_(numbers * per_number) {}

  /// A NaN is left out. Other values must be within the range of float32.
  void add(int64_t number, double value);

  struct Result {
    std::vector<double> means, deviations;
  };
  /// Collective.
  Result finish(const Communicator& world);

 private:
  // The sums are fixed-point numbers of many digits, so that no order of adding rounds them. For each number there is a
  // count, the digits of its sum, and twice as many for the sum of its squares.
  static constexpr int64_t digits = 16, per_number = 1 + 3 * digits;
  std::vector<int64_t> sums_;
};

/// How many different ids each field has, to about 3% (HyperLogLog).
class DistinctIds {
 public:
  explicit DistinctIds(int64_t fields) : longest_runs_(fields * buckets) {}

  void add(int64_t field, uint64_t key);
  /// Collective.
  std::vector<double> finish(const Communicator& world);

 private:
  static constexpr int64_t buckets = 1024;
  // For each bucket of each field: one more than the most zeros that one of its keys starts with.
  std::vector<uint8_t> longest_runs_;
};

/// The share of distinct ids that have their row of the table in common with another. It keeps the ids of all rows or,
/// once they are too many, of every second row, and so on.
class Collisions {
 public:
  explicit Collisions(int64_t table_rows) : table_rows_(table_rows) {}

  void add(uint64_t key);

  struct Result {
    double distinct_ids = 0, share = 0;
    bool exact = true;
  };
  /// Collective.
  Result finish(const Communicator& world);

 private:
  bool is_watched(uint64_t key) const;

  int64_t table_rows_;
  int64_t stride_ = 1;
  std::unordered_set<uint64_t> keys_;
};

}  // namespace paddle_dp::models
