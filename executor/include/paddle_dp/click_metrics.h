#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <paddle_dp/metrics.h>

/// @file
/// PaddleBox's measures of click prediction, over all ranks.

namespace paddle_dp {

/// Counts predictions in buckets, so its memory does not grow with the samples. The counts are whole numbers: the AUC
/// has the same bits however the samples were shared out.
class AucCalculator {
 public:
  /// Predictions in one bucket count as tied. The AUC's buckets are cut by the logit, so they tell probabilities apart
  /// however small they are. Those of "bucket_error" are equal ranges of probability.
  explicit AucCalculator(int64_t buckets = 1'000'000);

  /// `probability` is from 0 to 1. A NaN makes all that depends on the predictions undefined.
  void add(double probability, bool clicked);

  /// Collective: "auc", "bucket_error", "mae", "rmse", "actual_ctr", "predicted_ctr", "copc" (actual over predicted)
  /// and "size" of what all ranks have added since the last call. The AUC is NaN if one class is missing.
  Scores finish(const Communicator& world);

 private:
  int64_t buckets_;
  // Of each bucket: samples without a click, then with one. Empty until needed.
  std::vector<int64_t> by_logit_, by_probability_;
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

/// "group_auc": the mean of the AUCs within each group, such as a user, weighted by the groups' samples. A group whose
/// samples all have one label is left out, and "groups" counts the others. The model's output is a logit for each
/// sample. It keeps 16 bytes for each sample, shared among the ranks.
class GroupAuc : public Metric {
 public:
  /// The fields have an int64, and a 0 or 1, for each sample.
  explicit GroupAuc(std::string group_field = "groups", std::string label_field = "labels")
      : group_field_(std::move(group_field)), label_field_(std::move(label_field)) {}
  void add(const Tensor& output, const Batch& batch) override;
  Scores finish(const Communicator& world) override;

 private:
  struct Prediction {
    int64_t group;
    float logit, label;
  };

  std::string group_field_, label_field_;
  std::vector<Prediction> predictions_;
};

}  // namespace paddle_dp
