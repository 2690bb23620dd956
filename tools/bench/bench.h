#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>

namespace paddle_dp::bench {

/// Rounds that are run first, and not counted.
inline constexpr int warm_up = 2;

struct Options {
  std::string work;
  bool compare = false;
  std::vector<int64_t> sizes{8, 1 << 10, 16 << 10, 256 << 10, 1 << 20, 4 << 20, 25 << 20, 256 << 20};
  std::vector<std::string> cases{"zipf-4096", "zipf-65536", "uniform-65536", "every-row-sorted", "every-row-shuffled"};
  int rounds = 0;  ///< 0 chooses by size.
  int64_t ids = 100'000'000;
  std::filesystem::path folder;
  std::string model, rows;
};

/// These print a table on rank 0, and return its rows.
nlohmann::json run_dense(const Communicator& world, const Options& options);
nlohmann::json run_sparse(const Communicator& world, const Options& options);
nlohmann::json run_overheads(const Communicator& world, const Options& options);
nlohmann::json run_table(const Communicator& world, const Options& options);
nlohmann::json run_serving(const Communicator& world, const Options& options);

/// The microseconds that the slowest rank spends in `action`, which all ranks start together.
double time_slowest(const Communicator& world, const std::function<void()>& action);

/// The value that this `fraction` of `values` lies below.
double quantile(std::vector<double> values, double fraction);

/// "median", "low" and "high".
nlohmann::json quartiles(const std::vector<double>& values);

/// Those of `theirs[i] / ours[i]`.
nlohmann::json paired_ratio(const std::vector<double>& theirs, const std::vector<double>& ours);

}  // namespace paddle_dp::bench
