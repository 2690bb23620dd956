#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

/// The files and pipes that train-ctr reads, for each flag and in the order of reading.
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

/// Read as `InputFile` and `decoded` do. From now on, a change of a file is an error at its next read.
std::vector<TextSource> texts_of(const ClickFiles::Paths& files, const std::string& encoding);

}  // namespace paddle_dp::models
