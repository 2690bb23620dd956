#pragma once

#include <paddle_dp/programs/ctr/click_log.h>
#include <paddle_dp/programs/ctr/encoding.h>

namespace paddle_dp::models {

struct ShuffleLimits {
  /// How many samples all ranks together hold in memory to shuffle them.
  int64_t pile_size = 1 << 15;
  /// A rank whose share of the parsed samples is larger than this uses a scratch file.
  size_t memory_bytes = 16 << 20;
  /// For the scratch files of a host's ranks. By default, half of the free space.
  std::optional<double> scratch_bytes{};
};

/// A `DataLoader` for a click log of any size and in any order. Which samples form a global batch never depends on the
/// number of ranks, and a rank parses only the samples that it trains on. `ShuffledShare` says how it shuffles.
class ClickStream {
 public:
  /// Collective over the log's group. Each group gives a batch its share of the samples, rounded down or up.
  ClickStream(ClickLog log, Encoding encoding, const DataLoaderOptions& options, const ShuffleLimits& limits);

  /// `skip_steps` seeks in it. Without shuffling, files that end before that step are not opened.
  BatchSource epoch(int64_t number) const;
  BatchSource operator()(int64_t number) const { return epoch(number); }
  int64_t steps_per_epoch() const;

 private:
  struct Plan;
  std::shared_ptr<Plan> plan_;
};

}  // namespace paddle_dp::models
