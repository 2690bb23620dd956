#pragma once

#include <paddle_dp/data.h>

#include "models/ctr/sample_reader.h"

namespace paddle_dp::models {

/// Files whose every line has been checked and counted. That one pass finds a bad line before training starts, and
/// lets each rank work out the order of all samples without asking the others.
struct ClickLog {
  /// Collective: each rank parses its share of the bytes, and gives those samples to `visit`.
  static ClickLog survey(const Communicator& world, std::vector<TextSource> files, const Schema& schema, Labels labels,
                         const std::function<void(const Sample&)>& visit = {});

  std::vector<TextSource> files;
  Schema schema;
  Labels labels = Labels::read;
  /// The position of each file's first sample, and then the number of samples.
  std::vector<int64_t> starts;
  /// How many ids all the samples have.
  int64_t ids = 0;

  int64_t samples() const { return starts.back(); }
  int64_t samples_of(int64_t file) const { return starts[file + 1] - starts[file]; }
};

}  // namespace paddle_dp::models
