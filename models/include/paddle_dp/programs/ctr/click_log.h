#pragma once

#include <paddle_dp/data.h>
#include <paddle_dp/programs/ctr/log_input.h>
#include <paddle_dp/programs/ctr/sample_reader.h>

namespace paddle_dp::models {

/// Files whose every line has been checked and counted. That one pass finds a bad line before training starts, and
/// lets each rank work out the order of all samples without asking the others. Where hosts have files of their own,
/// this is the log of one `LogInput::group`.
struct ClickLog {
  /// Collective: each rank parses its share of the bytes, and gives those samples to `visit`.
  static ClickLog survey(const Communicator& world, const LogInput& input, const Schema& schema, Labels labels,
                         const std::function<void(const Sample&)>& visit = {});
  /// Collective: a log of `count` of these samples. `position_of` ascends, and says which they are.
  ClickLog part(const Communicator& world, int64_t count, const std::function<int64_t(int64_t)>& position_of) const;

  Communicator group;
  std::vector<TextSource> files;
  Schema schema;
  Labels labels = Labels::read;
  /// The position of each file's first sample, and then the number of samples.
  std::vector<int64_t> starts;
  /// How many ids all the samples have.
  int64_t ids = 0;
  /// Of all groups.
  int64_t all_samples = 0, groups = 1;
  /// Where a sample is among the rows of its file.
  std::function<int64_t(size_t file, int64_t position)> row_of{};

  int64_t samples() const { return starts.back(); }
  int64_t samples_of(int64_t file) const { return starts[file + 1] - starts[file]; }
};

}  // namespace paddle_dp::models
