#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace paddle_dp::models {

/// The files that train-ctr reads, for each flag and in the order of reading.
struct ClickFiles {
  using Paths = std::vector<std::filesystem::path>;

  /// A folder stands for its files in the order of their names, but for those that `is_clutter` or that start with an
  /// underscore, as Hadoop's and Spark's own files do. Throws `FileError`.
  static ClickFiles find(const std::vector<std::string>& data, const std::vector<std::string>& test,
                         const std::vector<std::string>& predict, const std::string& feed);

  Paths data, test, predict, feed;
  /// What the folders hold besides.
  Paths skipped;
};

}  // namespace paddle_dp::models
