#pragma once

#include <paddle_dp/click_metrics.h>
#include <paddle_dp/programs/ctr/schema.h>

namespace paddle_dp::models {

/// How samples become a model's inputs.
struct Encoding {
  int64_t fields = 0;
  /// The rows that ids are hashed into, or 0 for a keyed table.
  int64_t table_rows = 0;
  /// Whether numbers become sign(x) log(1 + |x|) before they are standardised.
  bool logarithms = false;
  /// Whether numbers are rounded to float32 before they are centred. That loses the last digits of dates and counters,
  /// so it is set only for weights that were trained that way.
  bool rounds_first = false;
  /// A number that never varied in training has the deviation 0.
  std::vector<double> means, deviations;
  /// Each has an output of its own, and samples that match none have one more.
  std::vector<CmatchRank> tasks;
  /// Which of the numbers are times.
  std::vector<int64_t> times;

  /// Sets `fields` and `times`.
  void follow(const Schema& schema);
  double transformed(double number) const;
  /// The largest magnitude that each number has once it is standardised.
  std::vector<double> limits() const;

  /// "ids", or their rows in a hashed table, and "offsets", with a bag for each field of each sample; "numbers",
  /// standardised, of which a missing one is 0; "labels", "masks", "cmatch_ranks", "tasks" and "groups"; and "kept",
  /// with each sample's text and a zero byte.
  Batch batch_of(const std::vector<Sample>& samples) const;
};

}  // namespace paddle_dp::models
