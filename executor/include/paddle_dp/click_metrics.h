#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <paddle_dp/metrics.h>

/// @file
/// PaddleBox's measures of click prediction, over all ranks.

namespace paddle_dp {

/// Counts predictions in equal buckets of probability, so its memory does not grow with the samples. The counts are
/// whole numbers: the AUC has the same bits however the samples were shared out.
class AucCalculator {
 public:
  /// Predictions in one bucket count as tied.
  explicit AucCalculator(int64_t buckets = 1'000'000);

  /// `probability` is from 0 to 1. A NaN makes all that depends on the predictions undefined.
  void add(double probability, bool clicked);

  /// Collective: "auc", "bucket_error", "mae", "rmse", "actual_ctr", "predicted_ctr", "copc" (actual over predicted)
  /// and "size" of what all ranks have added since the last call. The AUC is NaN if one class is missing.
  Scores finish(const Communicator& world);

 private:
  int64_t buckets_;
  std::vector<int64_t> counts_;  // Of each bucket: samples without a click, then with one. Empty until needed.
  double absolute_error_ = 0, squared_error_ = 0, predicted_ = 0;
};

/// Where an advertisement was shown: the channel, and the position in it.
struct CmatchRank {
  int64_t cmatch = 0;
  /// Without one, any rank matches.
  std::optional<int64_t> rank;

  /// From "222_1". With `ignore_rank`, from "222", and a rank is dropped.
  static CmatchRank parse(std::string_view text, bool ignore_rank = false);
  /// As batches hold it: the cmatch in the upper 32 bits and the rank in the lowest 8.
  int64_t packed() const { return cmatch << 32 | rank.value_or(0); }
  bool matches(int64_t packed) const { return packed >> 32 == cmatch && (!rank || (packed & 0xff) == rank); }
};

/// The position of the first of `entries` that matches, or their number if none does.
int64_t first_match(const std::vector<CmatchRank>& entries, int64_t packed);

struct ClickMetricOptions {
  /// Put before the names of the scores.
  std::string prefix{};
  /// A field of 0 and 1.
  std::string label_field = "labels";
  /// If named, only samples for which this field is not 0 count.
  std::string mask_field{};
  /// If there are any, only samples whose `cmatch_rank_field` matches one count.
  std::vector<CmatchRank> entries{};
  std::string cmatch_rank_field = "cmatch_ranks";
};

/// An `AucCalculator` for a `Trainer`. The model's output is a logit for each sample or, for a multi-task model,
/// [samples, entries]: a sample is then judged by the logit of the entry that it matches.
class ClickMetric : public Metric {
 public:
  explicit ClickMetric(ClickMetricOptions options = {}) : options_(std::move(options)) {}
  void add(const Tensor& output, const Batch& batch) override;
  Scores finish(const Communicator& world) override;

 private:
  ClickMetricOptions options_;
  AucCalculator calculator_;
};

}  // namespace paddle_dp
